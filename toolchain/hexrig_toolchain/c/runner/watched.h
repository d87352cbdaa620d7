// Included before a user's C. Its variables get sections of their own, which the runner watches for races.
#ifndef __ASSEMBLER__
#pragma clang section bss = "hexrig_users_bss" data = "hexrig_users_data"
#endif
