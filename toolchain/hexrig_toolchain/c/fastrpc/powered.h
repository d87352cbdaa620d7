// A job's hold on the DSP's power: vote, HVX on, ..., HVX off, release. The last two also follow a signal.
#pragma once
#include "runner/runner.h"
#include "session.h"

void release_power_on_signals(void);  // before any other thread starts
void take_power(const job *work);
void release_power(void);
_Noreturn void fail_with_session_problem(void);
