//! A run's spans as each format writes them. Nothing here recurses, since calls nest to any depth.

mod collapsed;
mod pprof;
mod speedscope;
mod stacks;
pub(super) mod xhprof;

use std::collections::HashMap;
use std::time::SystemTime;

use shm_proto::spans::{NameId, Span, SpanId, SpanTree};

use crate::config::ProfileFormat;
use crate::telemetry::recording::Record;
use stacks::Stacks;

impl ProfileFormat {
    pub(super) fn suffix(self) -> &'static str {
        ["xhprof.json", "speedscope.json", "pprof", "collapsed"][self as usize]
    }

    pub(super) fn file_name(self, run_id: &str) -> String {
        format!("{run_id}.{}", self.suffix())
    }

    pub(super) fn media_type(self) -> &'static str {
        match self {
            Self::Xhprof | Self::Speedscope => "application/json",
            Self::Pprof => "application/octet-stream",
            Self::Collapsed => "text/plain; charset=utf-8",
        }
    }
}

pub(super) struct Profile {
    /// Within a coroutine, each span lies inside its parent. Equal names have one id.
    pub(super) tree: SpanTree,
    stacks: Stacks,
    title: String,
    began_at: SystemTime,
}

impl Profile {
    pub(super) fn of(record: &Record) -> Option<Self> {
        let title = format!("{} {}", record.method, record.path);
        Some(Self::new(record.spans()?, title, record.began_at))
    }

    fn new(mut tree: SpanTree, title: String, began_at: SystemTime) -> Self {
        let root_name = tree.spans[SpanId::ROOT.index()].name;
        tree.names[root_name.0 as usize].text = "main()".into();
        let mut first_with_text = HashMap::new();
        let ids: Vec<_> = (tree.names.iter().zip(0..))
            .map(|(name, id)| *first_with_text.entry(&name.text).or_insert(NameId(id)))
            .collect();
        (tree.spans.iter_mut()).for_each(|span| span.name = ids[span.name.0 as usize]);
        nest(&mut tree.spans);
        Self {
            stacks: Stacks::of(&tree),
            tree,
            title,
            began_at,
        }
    }

    pub(super) fn encode(&self, format: ProfileFormat) -> Vec<u8> {
        match format {
            ProfileFormat::Xhprof => {
                serde_json::to_vec(&xhprof::edges(self)).expect("its keys are text")
            }
            ProfileFormat::Speedscope => speedscope::encode(self),
            ProfileFormat::Pprof => pprof::encode(self),
            ProfileFormat::Collapsed => collapsed::encode(self),
        }
    }

    fn text(&self, name: NameId) -> &str {
        &self.tree.names[name.0 as usize].text
    }
}

/// A script may start an APM span in one function and end it in another, which no format can
/// show. The calls keep their times, and the APM span is cut or stretched to fit.
fn nest(spans: &mut [Span]) {
    for index in 1..spans.len() {
        let span = spans[index];
        let is_around = |id: SpanId, spans: &[Span]| {
            id != SpanId::ROOT && spans[id.index()].coroutine == span.coroutine
        };
        let mut parent = span.parent;
        while is_around(parent, spans) && spans[parent.index()].end < span.start {
            parent = spans[parent.index()].parent;
        }
        spans[index].parent = parent;
        let mut outer = parent;
        while is_around(outer, spans) && spans[outer.index()].end < span.end {
            if span.kind.is_apm() {
                spans[index].end = spans[outer.index()].end;
                break;
            }
            spans[outer.index()].end = span.end;
            outer = spans[outer.index()].parent;
        }
    }
}

#[cfg(test)]
mod tests {
    use shm_proto::spans::{Name, SpanKind};

    use super::*;

    /// Calls nest, while APM spans end whenever they like.
    fn random_tree(random: &mut fastrand::Rng, steps: u64, opening: f64) -> SpanTree {
        let name = |text: &'static str| Name {
            text: text.into(),
            ..Name::default()
        };
        let mut spans = vec![Span {
            end: steps * 1000,
            ..Span::default()
        }];
        let mut open: Vec<usize> = Vec::new();
        for now in (1..steps).map(|step| step * 1000) {
            if random.f64() < opening {
                spans.push(Span {
                    name: NameId(random.u32(1..4)),
                    kind: if random.bool() {
                        SpanKind::Profiled
                    } else {
                        SpanKind::Internal
                    },
                    parent: SpanId(open.last().map_or(0, |&it| it as u32)),
                    start: now,
                    end: steps * 1000,
                    ..Span::default()
                });
                open.push(spans.len() - 1);
                continue;
            }
            let ending = match random.choice(0..open.len()) {
                Some(place) if spans[open[place]].kind.is_apm() => Some(place),
                _ => open.iter().rposition(|&it| !spans[it].kind.is_apm()),
            };
            ending.inspect(|&place| spans[open.remove(place)].end = now);
        }
        SpanTree {
            names: ["", "a", "b;\nc", "a"].map(name).into(),
            spans,
            ..SpanTree::default()
        }
    }

    fn assert_time_adds_up(tree: SpanTree) {
        let micros = tree.spans[0].end / 1000;
        let profile = Profile::new(tree, String::new(), SystemTime::UNIX_EPOCH);
        let collapsed = String::from_utf8(profile.encode(ProfileFormat::Collapsed)).unwrap();
        let own = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
        assert_eq!(collapsed.lines().map(own).sum::<u64>(), micros);
        assert!(collapsed.len() <= stacks::MAX_BYTES);
        assert_events_nest(&profile);
    }

    fn assert_events_nest(profile: &Profile) {
        let file: serde_json::Value =
            serde_json::from_slice(&profile.encode(ProfileFormat::Speedscope)).unwrap();
        let mut count = 0;
        for timeline in file["profiles"].as_array().unwrap() {
            let (events, mut open) = (timeline["events"].as_array().unwrap(), Vec::new());
            assert!(events.is_sorted_by_key(|event| event["at"].as_u64()));
            for event in events {
                match event["type"] == "O" {
                    true => open.push(&event["frame"]),
                    false => assert_eq!(open.pop(), Some(&event["frame"])),
                }
            }
            count += events.len();
        }
        assert_eq!(count, 2 * profile.tree.spans.len());
    }

    #[test]
    fn fuzz_profiles_can_be_made_of_any_spans_that_decode() {
        let trees = [1, 2, 3]
            .map(|seed| random_tree(&mut fastrand::Rng::with_seed(seed), 10, 0.6).encode());
        fuzz::check(300, &trees, |input| {
            let Ok(tree) = SpanTree::decode(input) else {
                return false;
            };
            let profile = Profile::new(tree, String::new(), SystemTime::UNIX_EPOCH);
            assert_events_nest(&profile);
            let [xhprof, _, _, collapsed] = ProfileFormat::ALL.map(|format| profile.encode(format));
            let edges: HashMap<String, HashMap<String, f64>> =
                serde_json::from_slice(&xhprof).unwrap();
            assert_eq!(
                edges.values().map(|edge| edge["ct"]).sum::<f64>(),
                profile.tree.spans.len() as f64
            );
            for line in String::from_utf8(collapsed).unwrap().lines() {
                let (stack, own) = line.rsplit_once(' ').unwrap();
                assert!(
                    stack.starts_with("main()") && own.parse::<u64>().is_ok(),
                    "{line}"
                );
            }
            true
        });
    }

    #[test]
    fn spans_that_end_in_any_order_come_out_nested_and_lose_no_time() {
        for seed in 0..300 {
            assert_time_adds_up(random_tree(&mut fastrand::Rng::with_seed(seed), 40, 0.5));
        }
    }

    #[test]
    fn very_deep_calls_give_a_file_of_bounded_size() {
        assert_time_adds_up(random_tree(&mut fastrand::Rng::with_seed(1), 20_000, 1.0));
    }
}
