//! `/__ox_shared/*` on the internal server.

use std::collections::{HashSet, VecDeque};

use http::StatusCode;
use serde_json::{Map, Value, json};
use shm_proto::shared::inspect::View;
use shm_proto::shared::{Heap, Kind, Line};

use super::preview::Preview;
use super::{Totals, ratio};
use crate::config::SharedSettings;
use crate::http::query_parameter;

const MOST_ENTRIES: u64 = 500;
const MOST_EDGES: u64 = 10_000;

type JsonResult<T = Value> = Result<T, (StatusCode, String)>;

struct Query<'a> {
    heap: &'a Heap,
    query: &'a str,
    /// `None` for a peer that may see no value and no key.
    preview: Option<Preview>,
}

/// `route` is what follows the prefix. The peer has passed `INTERNAL_ALLOW_IPS`.
pub fn answer(
    heap: &Heap,
    settings: &SharedSettings,
    (route, query): (&str, &str),
    is_trusted: bool,
) -> (StatusCode, Value) {
    let shows_values = settings
        .shared_introspection_preview_enabled
        .unwrap_or(is_trusted);
    let query = Query {
        heap,
        query,
        preview: shows_values.then_some(Preview {
            string_limit: settings.shared_preview_string_limit,
            array_limit: settings.shared_preview_array_limit,
        }),
    };
    let answer = match route {
        "summary" => Ok(summary(heap)),
        "types" => Ok(types()),
        "entries" => query.entries(),
        "entry" => query.entry(),
        "preview" => query.preview(),
        "graph" => query.graph(),
        _ => Err((StatusCode::NOT_FOUND, "no such route".into())),
    };
    answer.map_or_else(
        |(status, error)| (status, json!({ "error": error })),
        |body| (StatusCode::OK, body),
    )
}

fn summary(heap: &Heap) -> Value {
    let (settings, entries, bytes) = (heap.settings, heap.entry_count(), heap.accounted_bytes());
    let by_type: Map<_, _> = (Kind::ALL.into_iter().zip(Totals::by_kind(heap)))
        .map(|(kind, it)| {
            let totals = json!({ "count": it.count, "bytes": it.bytes, "ops": it.operations });
            (kind.name().into(), totals)
        })
        .collect();
    json!({
        "total_entries": entries,
        "total_bytes": bytes,
        "by_type": by_type,
        "limits": { "max_entries": settings.max_entries, "max_bytes": settings.max_bytes },
        "saturation": {
            "entries": ratio(entries, settings.max_entries),
            "bytes": ratio(bytes, settings.max_bytes),
        },
        "diagnostics": {
            "lock_diagnostics_level": settings.lock_diagnostics.name(),
            "cycle_detect_depth": settings.cycle_depth,
        },
    })
}

fn types() -> Value {
    let types = Kind::ALL.map(|kind| {
        let class = format!(r"OxPHP\Shared\{}", kind.name());
        json!({ "tag": kind.tag(), "name": kind.name(), "php_class": class })
    });
    json!({ "types": types })
}

fn node(view: View) -> Value {
    json!({
        "id": view.entry.id(),
        "type": view.kind.name(),
        "refcount": view.references(),
        "mem_bytes": view.bytes(),
    })
}

fn item(view: View) -> Value {
    let mut item = node(view);
    item["ops"] = view.operations().into();
    item["age_sec"] = view.age().as_secs().into();
    item
}

impl<'a> Query<'a> {
    fn number(&self, name: &str, default: Option<u64>) -> JsonResult<u64> {
        let given = query_parameter(self.query, name);
        (given.map_or(default, |text| text.parse().ok())).ok_or_else(|| {
            (
                StatusCode::BAD_REQUEST,
                format!("{name} must be a whole number"),
            )
        })
    }

    fn subject(&self) -> JsonResult<View<'a>> {
        let id = self.number("id", None)?;
        (self.heap.views().find(|view| view.entry.id() == id))
            .ok_or_else(|| (StatusCode::NOT_FOUND, "no such entry".into()))
    }

    /// Oldest first. A cursor is the last id of the page before.
    fn entries(&self) -> JsonResult {
        let limit = self.number("limit", Some(100))?.clamp(1, MOST_ENTRIES) as usize;
        let cursor = self.number("cursor", Some(0))?;
        let mut views: Vec<_> = self.heap.views().collect();
        views.sort_unstable_by_key(|view| view.entry.id());
        let rest = &views[views.partition_point(|view| view.entry.id() <= cursor)..];
        Ok(json!({
            "items": rest.iter().copied().take(limit).map(item).collect::<Value>(),
            "next_cursor": (rest.len() > limit).then(|| rest[limit - 1].entry.id()),
            "total_matching": views.len(),
        }))
    }

    fn entry(&self) -> JsonResult {
        let view = self.subject()?;
        let mut item = item(view);
        item["type_specific"] = self.details(view);
        Ok(item)
    }

    fn details(&self, view: View) -> Value {
        let (heap, entry) = (self.heap, view.entry);
        match view.kind {
            Kind::Counter | Kind::Atomic => json!({ "value": view.atomic_value() }),
            Kind::Flag => json!({ "value": view.atomic_value() != 0 }),
            Kind::Once => {
                let status = format!("{:?}", heap.once_state(entry)).to_ascii_lowercase();
                let mut details = json!({ "status": status });
                if let (Some(preview), Some(value)) = (self.preview, view.value())
                    && !heap.is_spoiled(entry)
                {
                    details["preview"] = preview.value(&value).into();
                }
                details
            }
            Kind::Mutex => json!({
                "corrupted": heap.is_spoiled(entry),
                "waiters": view.waiters(Line::Takers),
                "last_acquire_ms": view.since_last_locked().map(|time| time.as_millis() as u64),
                "held_by_thread": view.holder(),
            }),
            Kind::Channel => json!({
                "capacity": heap.limit(entry),
                "count": heap.item_count(entry),
                "closed": heap.is_closed(entry),
                "senders_blocked": view.waiters(Line::Senders),
                "receivers_blocked": view.waiters(Line::Takers),
            }),
            Kind::Map => {
                let sample = self.preview.map(|preview| {
                    let keys = view.sample_keys(preview.array_limit, preview.key_bytes());
                    keys.iter().map(|key| preview.key(key)).collect::<Vec<_>>()
                });
                json!({
                    "key_count": heap.key_count(entry),
                    "max_entries": Some(heap.limit(entry)).filter(|&limit| limit > 0),
                    "saturation": ratio(heap.key_count(entry), heap.limit(entry)),
                    "sample_keys": sample.unwrap_or_default(),
                })
            }
            Kind::Pool => {
                let stats = heap.pool_stats(entry);
                json!({
                    "max_size": stats.max_size,
                    "count": stats.size(),
                    "in_use": stats.in_use,
                    "idle": stats.idle,
                    "waiting": stats.waiting,
                    "idle_by_thread": view.idle_slots_by_worker(),
                    "rebalance_strategy": "on_demand",
                })
            }
        }
    }

    fn preview(&self) -> JsonResult {
        let preview = (self.preview).ok_or((StatusCode::FORBIDDEN, "previews are off".into()))?;
        let view = self.subject()?;
        let details = self.details(view);
        let text = match view.kind {
            Kind::Counter | Kind::Atomic | Kind::Flag => Some(details["value"].to_string()),
            Kind::Once => {
                (details["preview"].as_str().or(details["status"].as_str())).map(Into::into)
            }
            Kind::Mutex => view.value().map(|value| preview.value(&value)),
            Kind::Map | Kind::Channel | Kind::Pool => Some(details.to_string()),
        };
        let text = text.unwrap_or("(changing)".into());
        Ok(json!({ "id": view.entry.id(), "type": view.kind.name(), "preview": text }))
    }

    fn graph(&self) -> JsonResult {
        let root = self.subject()?;
        let most_depth = self.number("depth", Some(16))?;
        let most_edges = self.number("edges", Some(500))?.min(MOST_EDGES) as usize;
        let (mut nodes, mut edges, mut truncated) = (Vec::new(), Vec::new(), false);
        let (mut seen, mut pending) = (HashSet::from([root.entry]), VecDeque::from([(root, 0)]));
        while let Some((view, depth)) = pending.pop_front() {
            nodes.push(node(view));
            let room = if depth < most_depth {
                most_edges - edges.len()
            } else {
                0
            };
            let found = view.edges(room + 1, self.preview.map_or(0, Preview::key_bytes));
            truncated |= found.len() > room;
            for (key, to) in found.into_iter().take(room) {
                let key = self
                    .preview
                    .filter(|_| view.kind == Kind::Map)
                    .map(|it| it.key(&key));
                edges.push(json!({ "from": view.entry.id(), "to": to.entry.id(), "key": key }));
                if seen.insert(to.entry) {
                    pending.push_back((to, depth + 1));
                }
            }
        }
        Ok(
            json!({ "root": root.entry.id(), "nodes": nodes, "edges": edges, "truncated": truncated }),
        )
    }
}
