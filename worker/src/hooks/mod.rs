//! Stand-ins for libc's blocking calls, which park the calling task instead.

mod file_locks;
