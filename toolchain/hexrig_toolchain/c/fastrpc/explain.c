// FastRPC's error codes in words, each with what to do.
#include "session.h"

#define SIGN_IT \
    "A phone from before about 2019, or one that its maker has locked, runs only signed code: " \
    "name a signing command as 'sign' in the device file, or use a device that allows unsigned processes."

#define FIND_SHELL \
    "FastRPC looks for fastrpc_shell_unsigned_3 only in its own folders, never on the DSP's library path: " \
    "/vendor/dsp/cdsp on Android, and on Linux /usr/lib/dsp, /usr/lib/rfsa/adsp or the folder that " \
    "/usr/share/qcom/conf.d names for the board. The shell must come from the same build as the DSP's firmware."

static uint32_t without_origin(uint32_t code) {
    return code >= ERROR_ON_DSP && code < ERROR_ON_DSP + 0x400 ? code - ERROR_ON_DSP : code;
}

const char *explain_open_error(uint32_t code, bool is_unsigned) {
    switch (without_origin(code)) {
    case ERROR_CANNOT_LOAD:
        if (!is_unsigned) return "The DSP could not load the library, which has no signature that it accepts. " SIGN_IT;
        return "The DSP allows unsigned code, but could not load the library: it is not on the DSP's library path, "
               "or the loader refuses how it is linked. `hexrig doctor --report FILE` tries other ways to link it.";
    case ERROR_UNSIGNED:
        return "The library is unsigned, and the device has no test signature. " SIGN_IT;
    case ERROR_NO_SUCH:
        return "The DSP's process ended as it started, most often over a signature. " SIGN_IT;
    case ERROR_NO_SYMBOL:
        return "The DSP found another library of the same name. Put hexrig's first on the DSP's library path.";
    case ERROR_NO_FILE:
        return "A file that the DSP needs is missing. " FIND_SHELL;
    case ERROR_REFUSED:
        return "This user may not start a process on the DSP. Check the permissions of /dev/fastrpc-cdsp or "
               "/dev/adsprpc-smd.";
    case ERROR_INTERNAL:
    case UINT32_MAX:
        return "FastRPC could not start a process on the DSP. Check that the cDSP is running, that this user may open "
               "/dev/fastrpc-cdsp or /dev/adsprpc-smd, and that the DSP's shell is installed. " FIND_SHELL;
    case ERROR_UNSUPPORTED:
        return "The device has no compute DSP, or its FastRPC library is too old.";
    case ERROR_NO_MEMORY:
        return "The DSP is out of memory. Stop what else uses it, or restart the device.";
    case ERROR_BAD_STATE:
        return "The DSP's process crashed as it started.";
    case ERROR_RESET:
        return "The DSP is restarting. Try again.";
    default:
        return "AEEStdErr.h in github.com/qualcomm/fastrpc lists the codes.";
    }
}

const char *explain_call_error(uint32_t code) {
    switch (without_origin(code)) {
    case ERROR_BAD_STATE:
    case ERROR_NO_SUCH:
        return "The code on the DSP crashed.";
    case ERROR_RESET:
        return "The DSP restarted during the call.";
    case ERROR_NO_MEMORY:
        return "The DSP has no room to map the buffers.";
    case ERROR_BAD_PARAMETER:
        return "FastRPC refused the call's buffers.";
    default:
        return "The call to the DSP failed.";
    }
}
