// Lets the runner call a pipeline that was compiled under the name by which an app will call it.
#define JOIN(name, suffix) name##suffix
#define NAMED(name, suffix) JOIN(name, suffix)

int NAMED(EXPORTED, _argv)(void **arguments);
const void *NAMED(EXPORTED, _metadata)(void);

int hexrig_pipeline_argv(void **arguments) {
    return NAMED(EXPORTED, _argv)(arguments);
}

const void *hexrig_pipeline_metadata(void) {
    return NAMED(EXPORTED, _metadata)();
}
