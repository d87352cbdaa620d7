// Lets the runner call an exported library as an app does. PASSED lists the arguments that are no constants.
#include "runner/runner.h"

int CALL(void **arguments);
const char *LAST_ERROR(void);
const void *METADATA(void);

int hexrig_pipeline_argv(void **arguments) {
    int status = CALL((void *[]){PASSED});
    if (status) report_text("error", LAST_ERROR());
    return status;
}

const void *hexrig_pipeline_metadata(void) {
    return METADATA();
}
