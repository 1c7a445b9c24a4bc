//! Workloads that hold us to a figure of our own, with no other server beside us.

mod apm;
mod cache;
mod coroutine;
mod delay;
mod endurance;
mod footprint;
mod hook;
mod htaccess;
mod io;
mod overload;
mod pairs;
mod profiler;
mod realtime;
mod restore;
mod shared;
mod sites;
mod tasks;
mod unobserved;
mod wordpress;

use test_support::{Server, ServerBuilder, allow_many_connections};

use crate::contest::Settings;

pub struct Solo {
    pub name: &'static str,
    run: fn(ServerBuilder, &Settings) -> Vec<Finding>,
}

pub const SOLOS: &[Solo] = &[
    Solo {
        name: "unobserved",
        run: unobserved::run,
    },
    Solo {
        name: "htaccess",
        run: htaccess::run,
    },
    Solo {
        name: "wordpress",
        run: wordpress::run,
    },
    Solo {
        name: "cache",
        run: cache::run,
    },
    Solo {
        name: "apm",
        run: apm::run,
    },
    Solo {
        name: "profiler",
        run: profiler::run,
    },
    Solo {
        name: "realtime",
        run: realtime::run,
    },
    Solo {
        name: "coroutine",
        run: coroutine::run,
    },
    Solo {
        name: "io",
        run: io::run,
    },
    Solo {
        name: "hook",
        run: hook::run,
    },
    Solo {
        name: "shared",
        run: shared::run,
    },
    Solo {
        name: "restore",
        run: restore::run,
    },
    Solo {
        name: "overload",
        run: overload::run,
    },
    Solo {
        name: "footprint",
        run: footprint::run,
    },
    Solo {
        name: "sites",
        run: sites::run,
    },
    Solo {
        name: "endurance",
        run: endurance::run,
    },
    Solo {
        name: "tasks",
        run: tasks::run,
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
        allow_many_connections();
        let builder = Server::builder().executable(&settings.oxphp).workers(2);
        (self.run)(builder, settings)
    }
}
