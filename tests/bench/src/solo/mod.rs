//! Workloads that hold us to a figure of our own, with no other server beside us.

mod footprint;
mod overload;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use test_support::{Server, ServerBuilder};

use crate::contest::Settings;

pub struct Solo {
    pub name: &'static str,
    run: fn(ServerBuilder, &Settings) -> Vec<Finding>,
}

pub const SOLOS: &[Solo] = &[
    Solo {
        name: "overload",
        run: overload::run,
    },
    Solo {
        name: "footprint",
        run: footprint::run,
    },
];

/// One figure beside its target.
pub struct Finding {
    pub subject: &'static str,
    pub measured: String,
    pub target: String,
    pub is_met: bool,
}

impl Solo {
    pub fn measure(&self, settings: &Settings) -> Vec<Finding> {
        // Both workloads hold more connections than the usual soft limit allows.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let builder = Server::builder().executable(&settings.oxphp).workers(2);
        (self.run)(builder, settings)
    }
}
