// Every function of a stub library is this one. The stubs are only linked against, and never reach a device.
void hexrig_stub(void) {}
