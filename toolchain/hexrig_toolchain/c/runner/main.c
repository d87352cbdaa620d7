// Reads `job` and the inputs from the current folder, has the job done, and writes the outputs and `report`.
#include "runner.h"
#include "trace/trace.h"

// Room for 6,000 arguments.
static uint64_t job_words[(4 << 20) / 8];
static trace_log *trace;

__attribute__((weak)) uint8_t *port_arena(size_t size) {
    return system_pages(size);
}

// Weak, so that a launcher whose pipeline runs elsewhere links without the runner.
__attribute__((weak)) void run_job(const job *work, uint8_t *arena);

__attribute__((weak)) void port_execute(const job *work, uint8_t *arena) {
    run_job(work, arena);
}

void save_report(void) {
    if (trace && system_write_file("trace", trace->packets, trace_size(trace))) REPORT("trace", trace->needed);
    REPORT("end", 1);
    size_t size;
    const char *text = report_contents(&size);
    system_write_file("report", text, size);
}

static bool move_buffers(const job *work, uint8_t *arena, int kind) {
    for (int i = 0; work->action == ACTION_RUN && i < work->argument_count; i++) {
        const job_argument *argument = &work->arguments[i];
        if (argument->kind != kind) continue;
        char name[] = {'b', '0' + i / 1000, '0' + i / 100 % 10, '0' + i / 10 % 10, '0' + i % 10, 0};
        bool moved = kind == halide_argument_kind_input_buffer
                         ? system_read_file(name, arena + argument->offset, argument->bytes) == argument->bytes
                         : system_write_file(name, arena + argument->offset, argument->bytes);
        if (!moved) return false;
    }
    return true;
}

int main(void) {
    const job *work = (const job *)job_words;
    int64_t size = system_read_file("job", job_words, sizeof job_words);
    if (size < (int64_t)sizeof(job) || size != sizeof(job) + work->argument_count * sizeof(job_argument)) return 2;

    // The port may fail before there is an arena, and must be able to say why.
    uint8_t *early_report = system_pages(REPORT_BYTES);
    if (!early_report) return 2;
    report_open(early_report);
    system_watch(work->deadline_seconds);

    uint8_t *arena = port_arena(work->arena_bytes);
    if (!arena) {
        report_text("failure", "The device has no room for the buffers.");
    } else {
        report_open(arena);
        if ((trace = job_trace(work, arena))) *trace = (trace_log){.capacity = work->trace_bytes - sizeof *trace};
        if (!move_buffers(work, arena, halide_argument_kind_input_buffer)) {
            report_text("failure", "An input did not reach the device whole.");
        } else {
            port_execute(work, arena);
            if (!move_buffers(work, arena, halide_argument_kind_output_buffer)) {
                report_text("failure", "An output could not be written on the device. Is its disk full?");
            }
        }
    }
    save_report();
    return 0;
}
