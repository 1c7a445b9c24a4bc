<?php
// A heap of 12 MB, as a framework has. Each request writes to a few hundred of its pages.
$heap = array_map(fn () => random_bytes(4000), range(0, 2999));
$libc = FFI::cdef('
    char *malloc(size_t);
    void *_emalloc(size_t);
    int open(const char *, int);
    char *mmap(void *, size_t, int, int, int, long);
    void *dlsym(void *, const char *);
    int pthread_create(unsigned long *, void *, void *, void *);
    int pthread_join(unsigned long, void *);');
preg_match('/^at boot$/', '');

oxphp_worker(function () use ($libc) {
    global $heap;
    for ($i = 0; $i < 3000; $i += 30) {
        $heap[$i][0] = 'x';
    }
    $page = str_repeat('x', 300_000);
    switch ($_SERVER['QUERY_STRING']) {
        case 'regular-expression':
            // More code than fits in the 64 KiB that PCRE maps at a time.
            preg_match('/' . str_repeat('(a|b+)c', 250) . '/', 'ac');
            break;
        case 'fibers':
            for ($i = 0; $i < 2; $i++) {
                ($fibers[] = new Fiber(fn () => Fiber::suspend()))->start();
            }
            break;
        case 'heap-chunk':
            while (memory_get_usage(true) <= ($before ??= memory_get_usage(true))) {
                $libc->_emalloc(1_500_000);
            }
            break;
        case 'huge-block':
            $block = str_repeat('x', 3 << 20);
            break;
        case 'large-malloc':
            $libc->malloc(16 << 20)[0] = 'x';
            break;
        case 'mapped-file':
            echo $libc->mmap(null, 4096, 1, 1, $libc->open(__FILE__, 0), 0)[0];
            break;
        case 'thread':
            $thread = $libc->new('unsigned long');
            $libc->pthread_create(FFI::addr($thread), null, $libc->dlsym(null, 'getpid'), null);
            $libc->pthread_join($thread->cdata, null);
            break;
        case 'new-pages':
            $heap[random_int(0, 2999)][0] = 'x';
            break;
    }
});
