//! A category is installed only if libraries bind to every stand-in that it needs. The linker
//! decides that, and its flags are the builder's.

use std::ffi::CString;

use shm_proto::control::Hooks;
use shm_proto::notice::Level;

use crate::channel;
use crate::os::interpose;

const SLEEP: &str = "nanosleep sleep usleep";
const STREAMS: &str = "dlopen __poll_chk poll select read write send sendmsg sendto connect close \
                       flock getgrnam getpwnam getpwnam_r getpwuid getpwuid_r";
const NET: &str = "accept accept4 recv recvfrom recvmsg getaddrinfo gethostbyname_r getnameinfo \
                   res_nsearch pthread_join";

/// Those of the wanted categories that work in full. Each of the others is logged.
pub(super) fn working(wanted: Hooks) -> Hooks {
    Hooks {
        sleep: wanted.sleep && is_covered("sleep", &[SLEEP]),
        streams: wanted.streams && is_covered("streams", &[SLEEP, STREAMS]),
        net: wanted.net && is_covered("net", &[SLEEP, STREAMS, NET]),
    }
}

fn is_covered(category: &str, needs: &[&str]) -> bool {
    let is_missing =
        |name: &&str| !CString::new(*name).is_ok_and(|name| interpose::is_in_effect(&name));
    let missing = (needs.iter().flat_map(|names| names.split(' '))).find(is_missing);
    if let Some(name) = missing {
        let problem = format!("this build of oxphp-worker does not export {name}()");
        let message = format!("RUNTIME_HOOKS: {category} is not installed, since {problem}");
        channel::log(Level::Warn, message);
    }
    missing.is_none()
}
