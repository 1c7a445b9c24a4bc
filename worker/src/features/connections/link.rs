//! What is claimed: the connection, however many objects reach it.

use std::cell::RefCell;
use std::hash::BuildHasher;

use php_sapi::connection::{self, Database, Driver, Layout, LinkState, ObjectId, Stream};
use php_sapi::extension::Value;
use rustc_hash::FxHashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Link {
    Database(Driver, usize),
    Redis(usize),
    Memcached(usize),
    Stream(Stream),
    /// A cURL handle, or a client that has no connection yet.
    Object(usize),
    /// The right to open the persistent connection of some name.
    Opening(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    Database(Driver),
    Redis,
    Memcached,
    Curl,
}

pub(super) struct Class {
    pub(super) name: &'static str,
    pub(super) client: Client,
    layout: Layout,
    /// Its objects are statements or results, rather than handles of the connection.
    pub(super) is_part: bool,
}

const fn handle(name: &'static str, client: Client, layout: Layout) -> Class {
    Class {
        name,
        client,
        layout,
        is_part: false,
    }
}

const fn part(name: &'static str, client: Client, layout: Layout) -> Class {
    Class {
        is_part: true,
        ..handle(name, client, layout)
    }
}

pub(super) const PDO: Client = Client::Database(Driver::Pdo);
pub(super) const MYSQLI: Client = Client::Database(Driver::Mysqli);
pub(super) const PGSQL: Client = Client::Database(Driver::Pgsql);

/// An object's watch tag is its class's place here.
pub(super) static CLASSES: [Class; 14] = [
    handle("pdo", PDO, Layout::Pdo),
    part("pdostatement", PDO, Layout::PdoStatement),
    handle("mysqli", MYSQLI, Layout::Mysqli),
    part("mysqli_stmt", MYSQLI, Layout::MysqliStatement),
    part("mysqli_result", MYSQLI, Layout::MysqliResult),
    handle(r"pgsql\connection", PGSQL, Layout::FirstField),
    part(r"pgsql\result", PGSQL, Layout::FirstField),
    part(r"pgsql\lob", PGSQL, Layout::FirstField),
    handle("redis", Client::Redis, Layout::Itself),
    handle("rediscluster", Client::Redis, Layout::Itself),
    handle("redissentinel", Client::Redis, Layout::Itself),
    handle("memcached", Client::Memcached, Layout::FirstField),
    handle("curlhandle", Client::Curl, Layout::Itself),
    handle("curlmultihandle", Client::Curl, Layout::Itself),
];

pub(super) fn class_of(value: &Value) -> Option<&'static Class> {
    CLASSES.get(value.watch_tag()?)
}

/// The watch tag of the sockets extension's objects, which count as streams.
pub(super) const SOCKET_TAG: usize = usize::MAX;

pub(super) fn stream_of(value: &Value) -> Option<Stream> {
    match value.watch_tag() {
        // SAFETY: the tag names the class, whose watcher forgets each object as it is freed.
        Some(SOCKET_TAG) => unsafe { Stream::of_socket(value) },
        _ => Stream::of(value),
    }
}

thread_local! {
    /// Objects whose link cannot be read from them, because it is shared or being replaced.
    static ALIASES: RefCell<FxHashMap<ObjectId, Link>> = RefCell::default();
}

pub(super) fn with_aliases<T>(action: impl FnOnce(&mut FxHashMap<ObjectId, Link>) -> T) -> T {
    ALIASES.with_borrow_mut(action)
}

/// Stands for a name where an address is expected. It is odd, so it is none.
pub(super) fn number_for(name: &[u8]) -> usize {
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one(name) as usize | 1
}

impl Link {
    /// `None` for a statement or result that no longer needs its connection.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let (class, id) = (class_of(object)?, ObjectId::of(object)?);
        if let Some(alias) = with_aliases(|aliases| aliases.get(&id).copied()) {
            return Some(alias);
        }
        // SAFETY: the tag names the class that the object was made as.
        let Some(address) = (unsafe { connection::address(object, class.layout) }) else {
            return (!class.is_part).then_some(Self::Object(id.address()));
        };
        Some(match class.client {
            Client::Database(driver) => Self::Database(driver, address),
            Client::Redis => Self::Redis(address),
            Client::Memcached => Self::Memcached(address),
            Client::Curl => Self::Object(address),
        })
    }

    pub(super) fn of_any(value: &Value) -> Option<Self> {
        Self::of(value).or_else(|| stream_of(value).map(Self::Stream))
    }

    /// Only for a link that has a claim, or that was just read from a handle.
    pub(super) fn database(self) -> Option<Database> {
        match self {
            // SAFETY: a claim goes when its connection is closed or freed.
            Self::Database(driver, address) => Some(unsafe { Database::at(driver, address) }),
            _ => None,
        }
    }

    /// As far as the client itself can tell.
    pub(super) fn state(self) -> LinkState {
        self.database().map_or(LinkState::Idle, Database::state)
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Database(Driver::Pdo, _) => "PDO connection",
            Self::Database(Driver::Mysqli, _) => "mysqli connection",
            Self::Database(Driver::Pgsql, _) => "PostgreSQL connection",
            Self::Redis(_) => "Redis connection",
            Self::Memcached(_) => "Memcached connection",
            Self::Stream(_) => "stream",
            Self::Object(_) => "handle",
            Self::Opening(_) => "data source",
        }
    }
}
