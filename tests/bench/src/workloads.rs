//! What is measured. Adding a workload is adding an entry to [`WORKLOADS`].

use test_support::Protocol;

use crate::contender::Contender;

const KB: usize = 1000;
const MB: usize = 1000 * KB;

const JSON_ROUTE: &str = "/api/greet/world?language=en";

/// What the servers answer with.
#[derive(Clone, Copy)]
pub enum Content {
    /// A URL in the `scripts` folder.
    Script(&'static str),
    /// A static file of this size.
    File(usize),
    /// A script that reads a request body of this size.
    Upload(usize),
    /// The post of a fresh installation.
    WordPress,
    /// A URL of one of the test applications, which we serve with the preset of that name.
    Application {
        target: &'static str,
        /// A provider looks at the request while the application boots.
        observes: bool,
    },
}

/// What we aim for, as a multiple of nginx + PHP-FPM, or of Caddy + PHP-FPM where that is faster.
#[derive(Clone, Copy)]
pub enum Target {
    ThroughputAtLeast(f64),
    MedianLatencyAtMost(f64),
}

pub struct Workload {
    /// Selects it. Entries may share a name and differ in `variant`.
    pub name: &'static str,
    pub variant: &'static str,
    pub content: Content,
    /// The bootstrap with which we serve it in worker mode. The peers run the classic script.
    pub bootstrap: Option<&'static str>,
    pub connections: usize,
    pub protocol: Protocol,
    pub tls: bool,
    /// Clients accept gzip, and nginx compresses at this level. We keep our default.
    pub gzip_level: Option<u8>,
    pub target: Target,
    /// Measured beside us and nginx + PHP-FPM, if installed.
    pub extras: &'static [Contender],
}

pub const ONE_LINE_SCRIPT: Workload = Workload {
    name: "",
    variant: "",
    content: Content::Script("/hello.php"),
    bootstrap: None,
    connections: 64,
    protocol: Protocol::Http1,
    tls: false,
    gzip_level: None,
    target: Target::ThroughputAtLeast(3.0),
    extras: &[],
};

const fn static_file(variant: &'static str, size: usize, connections: usize) -> Workload {
    Workload {
        name: "static",
        target: Target::ThroughputAtLeast(1.0),
        ..body(variant, Content::File(size), connections)
    }
}

const fn body(variant: &'static str, content: Content, connections: usize) -> Workload {
    Workload {
        name: "bodies",
        variant,
        content,
        connections,
        target: Target::ThroughputAtLeast(1.5),
        ..ONE_LINE_SCRIPT
    }
}

const fn application(
    name: &'static str,
    variant: &'static str,
    target: &'static str,
    ratio: f64,
) -> Workload {
    Workload {
        name,
        variant,
        content: Content::Application {
            target,
            observes: false,
        },
        connections: 16,
        target: Target::ThroughputAtLeast(ratio),
        extras: &[
            Contender::NginxFpmPreload,
            Contender::Classic,
            Contender::Resident,
        ],
        ..ONE_LINE_SCRIPT
    }
}

const fn observing_laravel(variant: &'static str, target: &'static str, ratio: f64) -> Workload {
    Workload {
        content: Content::Application {
            target,
            observes: true,
        },
        ..application("laravel", variant, target, ratio)
    }
}

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "classic",
        target: Target::ThroughputAtLeast(5.5),
        extras: &[Contender::Apache, Contender::Unit, Contender::Stub],
        ..ONE_LINE_SCRIPT
    },
    Workload {
        name: "latency",
        connections: 1,
        target: Target::MedianLatencyAtMost(0.65),
        extras: &[Contender::Unit, Contender::Stub],
        ..ONE_LINE_SCRIPT
    },
    Workload {
        name: "worker",
        content: Content::Script("/greet.php?name=world"),
        bootstrap: Some("greet-worker.php"),
        target: Target::ThroughputAtLeast(6.0),
        extras: &[
            Contender::SwooleProcess,
            Contender::SwooleBase,
            Contender::Workerman,
            Contender::Stub,
        ],
        ..ONE_LINE_SCRIPT
    },
    application("laravel", "JSON", JSON_ROUTE, 3.3),
    application("laravel", "page", "/lobby", 2.3),
    application("laravel", "models", "/api/reviews", 1.6),
    observing_laravel("observing JSON", JSON_ROUTE, 2.0),
    observing_laravel("observing page", "/lobby", 1.6),
    observing_laravel("observing models", "/api/reviews", 1.2),
    application("symfony", "JSON", JSON_ROUTE, 2.0),
    application("symfony", "page", "/lobby", 2.0),
    Workload {
        name: "wordpress",
        content: Content::WordPress,
        connections: 8,
        target: Target::ThroughputAtLeast(1.0),
        ..ONE_LINE_SCRIPT
    },
    static_file("1 KB", KB, 64),
    static_file("10 KB", 10 * KB, 64),
    static_file("10 MB", 10 * MB, 8),
    body("100 KB out", Content::Script("/bytes.php?size=100000"), 64),
    body("10 MB out", Content::Script("/bytes.php?size=10000000"), 8),
    body("1 MB in", Content::Upload(MB), 8),
    body("100 MB in", Content::Upload(100 * MB), 2),
    Workload {
        name: "tls",
        tls: true,
        ..ONE_LINE_SCRIPT
    },
    Workload {
        name: "h2",
        protocol: Protocol::Http2,
        ..ONE_LINE_SCRIPT
    },
    Workload {
        name: "h3",
        protocol: Protocol::Http3,
        tls: true,
        target: Target::ThroughputAtLeast(2.0),
        extras: &[Contender::CaddyFpm],
        ..ONE_LINE_SCRIPT
    },
    Workload {
        name: "gzip",
        content: Content::Script("/page.php"),
        gzip_level: Some(6),
        target: Target::ThroughputAtLeast(1.5),
        ..ONE_LINE_SCRIPT
    },
];

impl Workload {
    pub fn title(&self) -> String {
        format!("{} {}", self.name, self.variant)
            .trim_end()
            .to_owned()
    }
}
