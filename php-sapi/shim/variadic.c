/* Stand-ins for functions of libc that take variable arguments, which Rust cannot define. */

#include "shim.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <zend_mmap.h>

bool (*ox_answers_lock)(int fd, int command, const struct flock *lock);
void (*ox_on_named_memory)(void *start, size_t len, const char *name);

int fcntl(int fd, int command, ...)
{
    va_list list;
    va_start(list, command);
    void *argument = va_arg(list, void *);
    va_end(list);
    bool is_lock = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
    if (is_lock && argument && ox_answers_lock && ox_answers_lock(fd, command, argument)) {
        return 0;
    }
    return syscall(SYS_fcntl, fd, command, argument);
}

int prctl(int option, ...)
{
    unsigned long words[4];
    va_list list;
    va_start(list, option);
    for (int i = 0; i < 4; i++) {
        words[i] = va_arg(list, unsigned long);
    }
    va_end(list);
    if (option == PR_SET_VMA && words[0] == PR_SET_VMA_ANON_NAME && words[3] && ox_on_named_memory) {
        ox_on_named_memory((void *) words[1], words[2], (const char *) words[3]);
    }
    return syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
}
