//! The ways of serving in which a request must behave alike.

use crate::{Protocol, Server, ServerBuilder};

/// How a URL reaches a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    Traditional,
    /// Through a front controller that includes the script named by the URL.
    Framework,
    /// Through a resident worker whose handler includes the script named by the URL.
    Worker,
    /// The same in snapshot mode, with all memory compared after each restore.
    Snapshot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub routing: Routing,
    pub protocol: Protocol,
}

impl Routing {
    const ALL: [Self; 4] = [
        Self::Traditional,
        Self::Framework,
        Self::Worker,
        Self::Snapshot,
    ];

    fn configure(self, builder: ServerBuilder) -> ServerBuilder {
        match self {
            Self::Traditional => builder,
            Self::Framework => builder
                .file("front.php", include_str!("../../php/front-controller.php"))
                .env("ENTRY_FILE", "front.php"),
            Self::Worker => builder.worker_for_scripts(""),
            Self::Snapshot => builder.worker_for_scripts("").snapshot(),
        }
    }
}

impl ServerBuilder {
    /// Runs `test` on a fresh server and site for each routing, and in the first for each
    /// protocol. Neither the routing nor a worker knows which protocol a request came by.
    pub fn in_every_mode(self, test: impl Fn(&Server)) {
        self.in_modes(|_| true, test);
    }

    /// The same without HTTP/3, for tests that kill their client or expect plain HTTP.
    pub fn in_every_mode_over_tcp(self, test: impl Fn(&Server)) {
        self.in_modes(|mode| mode.protocol != Protocol::Http3, test);
    }

    /// Runs `test` once for each routing, for tests that choose their own protocol.
    pub fn in_every_routing(self, test: impl Fn(&Server)) {
        self.in_modes(|mode| mode.protocol == Protocol::Http1, test);
    }

    /// Starts a classic server, then one of each resident kind. For tests about the life of
    /// requests and processes, to which the classic routings make no difference.
    pub fn classic_and_resident(self) -> impl Iterator<Item = Server> {
        let wanted = |routing: &Routing| *routing != Routing::Framework;
        Routing::ALL.into_iter().filter(wanted).map(move |routing| {
            eprintln!("--- {routing:?}");
            routing.configure(self.clone()).start()
        })
    }

    /// Runs `test` in the modes that `wanted` accepts.
    pub fn in_modes(self, wanted: impl Fn(Mode) -> bool, test: impl Fn(&Server)) {
        let modes: Vec<Mode> = Routing::ALL
            .into_iter()
            .flat_map(|routing| Protocol::ALL.map(|protocol| Mode { routing, protocol }))
            .filter(|mode| mode.routing == Routing::Traditional || mode.protocol == Protocol::Http1)
            .filter(|mode| wanted(*mode))
            .collect();
        assert!(!modes.is_empty(), "the test would run in no mode");
        for mode in modes {
            // Shown with a failure, to say in which mode it happened.
            eprintln!("--- {mode:?}");
            test(
                &mode
                    .routing
                    .configure(self.clone())
                    .protocol(mode.protocol)
                    .start(),
            );
        }
    }
}
