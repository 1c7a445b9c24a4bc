//! Debian removes old sessions with a job that reads the settings of each SAPI but the embedded one.
//!
//! Our package links `embed` to `apache2filter`, a SAPI that the job still looks for and that PHP
//! no longer has. Any other installation needs that link made by hand.

use std::path::Path;

use php_sapi::setting;

const JOB: &str = "/usr/lib/php/sessionclean";
/// What the job assumes, unless another SAPI's php.ini says otherwise.
const STOCK_LIFETIME: u64 = 1440;

pub(crate) fn problem() -> Option<String> {
    let version = php_sapi::compat::version::built_for();
    let link = format!("/etc/php/{version}/apache2filter");
    let lifetime: u64 = setting("session.gc_maxlifetime").trim().parse().ok()?;
    let at_risk = lifetime > STOCK_LIFETIME
        && setting("session.save_handler") == "files"
        && Path::new(JOB).exists()
        && !Path::new(&link).exists();
    at_risk.then(|| {
        format!(
            "Debian's cleaner does not see session.gc_maxlifetime={lifetime}, and may delete sessions \
             after 24 minutes; run ln -s embed {link}"
        )
    })
}
