//! One request of a resident worker, on its fiber.

use php_sapi::extension::Value;
use php_sapi::guard;
use php_sapi::resident::Request;

use super::{debugging, health, serving};
use crate::coroutine::Tree;
use crate::host::{self, with_exchange};
use crate::request::{Exchange, with_info};
use crate::{api, claims, profiler, scheduler, shared, snapshot};

/// Leaves the last frame to the caller. With `keep_input`, the superglobals outlive the request.
pub(super) fn run(handler: &Value, keep_input: bool) {
    let (boot, encoded) = with_exchange(|exchange| (exchange.boot, exchange.encoded()))
        .expect("only a worker takes requests");
    let encoded = encoded.unwrap_or_default();
    let decoded = shm_proto::request::Request::decode(&encoded).unwrap_or_default();
    let is_alone = !scheduler::has_several_tasks();
    // SAFETY: a request's task starts with the engine blank, inside the loop, which contains errors.
    let mut request = with_info(&decoded, boot, |info| unsafe {
        Request::begin(info, is_alone)
    });
    drop(encoded);
    request.note(guard::run(serving::sample_opcache));
    let restores = snapshot::is_enabled();
    if restores {
        snapshot::begin_request();
    }

    let tree = Tree::of_running_request();
    profiler::begin_request();
    let debugging = debugging::Session::begin();
    tree.after(request.handle(handler));
    let completed = !request.lost_its_client();
    tree.after(request.run_shutdown_functions());
    // As in classic mode, before the output ends. But not while coroutines may need them.
    if restores && !tree.has_children() {
        shared::destroy_idle_resources();
        tree.after(request.destruct_own_objects());
    }
    tree.after(request.complete_response());
    host::exit_if_forked_by_script();
    let outlived = tree.has_children();
    if outlived {
        with_exchange(Exchange::answer);
    }
    request.note(tree.outlast_children());
    if restores && outlived {
        request.destruct_own_objects();
    }
    // A save handler may use the request's context, attributes and connections.
    request.end_extensions();
    request.note(tree.release());
    let ending = request.note(guard::run(api::release_request_values));
    profiler::end_request();
    if restores {
        shared::destroy_idle_resources();
        with_exchange(|exchange| {
            exchange
                .channel()
                .set_memory(php_sapi::memory::usage() as u64)
        });
        // SAFETY: the task ends without running more PHP code, and the loop then restores. That
        // heals whatever has gone wrong, so nothing counts against the process.
        return unsafe { request.end_for_restore() };
    }
    request.note(debugging.end());
    request.note(claims::end_task(ending));
    // SAFETY: the task ends without running more PHP code.
    let ending = unsafe { request.end(keep_input, claims::end_task) };

    crate::coroutine::statics::review(true);
    health::account_for(ending, completed);
}
