//! One request of a resident worker, on its fiber.

use php_sapi::extension::Value;
use php_sapi::guard;
use php_sapi::resident::Request;

use super::{debugging, health};
use crate::channel::{self, Exchange, with_exchange, with_running_info};
use crate::features::coroutines::RequestTree;
use crate::features::opcache;
use crate::modes::snapshot;
use crate::{config, lifecycle, os, scheduler};

/// Leaves the last frame to the caller. With `keep_input`, the superglobals outlive the request.
pub(super) fn run(handler: &Value, keep_input: bool) {
    let is_alone = !scheduler::has_several_fibers();
    // SAFETY: a request's fiber starts with the engine blank, inside the loop, which contains errors.
    let mut request = with_running_info(|info| unsafe { Request::begin(info, is_alone) });
    request.note(guard::run(opcache::sample));
    let restores = config::is_snapshot();
    if restores {
        snapshot::seed_php();
    }

    let tree = RequestTree::of_running_request();
    lifecycle::request_begins();
    let is_debugged = debugging::begin();
    tree.after(request.handle(handler));
    let completed = !request.lost_its_client();
    tree.after(request.run_shutdown_functions());
    // As in classic mode, before the output ends. But not while coroutines may need them.
    if restores && !tree.has_children() {
        lifecycle::objects_ending();
        tree.after(request.destruct_own_objects());
    }
    tree.after(request.complete_response());
    os::exit_if_forked_by_script();
    let outlived = tree.has_children();
    if outlived {
        with_exchange(Exchange::answer);
    }
    request.note(tree.outlast_children());
    if restores && outlived {
        request.destruct_own_objects();
    }
    let ending = lifecycle::release_request(&mut request, &tree);
    if restores {
        lifecycle::objects_ending();
        channel::report_memory();
        // SAFETY: the fiber ends without running more PHP code, and the loop then restores. That
        // heals whatever has gone wrong, so nothing counts against the process.
        return unsafe { request.end_for_restore() };
    }
    if is_debugged {
        request.note(debugging::end());
    }
    // SAFETY: the fiber ends without running more PHP code.
    let ending = unsafe { lifecycle::reset_request(request, ending, keep_input) };
    lifecycle::request_was_reset();
    health::account_for(ending, completed);
}
