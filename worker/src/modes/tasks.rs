//! An async process: a resident worker whose requests are async tasks.

use php_sapi::resident::Request;
use php_sapi::{RequestInfo, guard};
use shm_proto::tasks::Dispatch;

use super::resident;
use crate::channel::{Exchange, with_exchange};
use crate::features::coroutines::RequestTree;
use crate::features::opcache;
use crate::features::tasks::Execution;
use crate::{lifecycle, os};

/// Leaves the last frame to the caller.
pub(crate) fn run() {
    let body = with_exchange(Exchange::whole_body).unwrap_or_default();
    let task = Dispatch::decode(&body).expect("the dispatcher runs this executable");
    let mut execution = Execution::begin(&task);
    // SAFETY: a task's fiber starts with the engine blank, inside the loop, which contains errors.
    let mut request = unsafe { Request::begin(&RequestInfo::default(), false) };
    request.note(guard::run(opcache::sample));

    let tree = RequestTree::of_running_request();
    let ending = request.note(guard::run(|| execution.run()));
    tree.after(ending);
    tree.after(request.complete_response());
    os::exit_if_forked_by_script();
    request.note(tree.outlast_children());
    // What remains is the server's own work, which a cancellation must not cut short.
    with_exchange(Exchange::ignore_cancellation);
    let released = lifecycle::release_request(&mut request, &tree);
    // SAFETY: the fiber ends without running more PHP code.
    let last_ending = unsafe { lifecycle::reset_request(request, released, false) };
    let (report, body) = execution.end(ending);
    resident::account_for(last_ending, true);
    with_exchange(|exchange| exchange.settle(report, &body));
}
