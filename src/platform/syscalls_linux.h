/* The numbers of system calls that are newer than the headers of Debian 11 and Ubuntu 20.04. Since Linux 5.1, a new
 * call has one number on every architecture that rabbet runs on. */
#ifndef RABBET_PLATFORM_SYSCALLS_LINUX_H
#define RABBET_PLATFORM_SYSCALLS_LINUX_H

#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#ifndef SYS_landlock_create_ruleset
#define SYS_landlock_create_ruleset 444
#define SYS_landlock_add_rule 445
#define SYS_landlock_restrict_self 446
#endif

#endif
