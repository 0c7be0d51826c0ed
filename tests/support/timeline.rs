//! Reads Chrome's trace JSON, and checks it against the format: spans nest and end, their times never
//! go back, and each arrow has two ends that lie on slices and run forward.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

#[derive(Debug, Default)]
pub struct Timeline {
    /// Each with its track, as its name after those of the spans around it: `recv/copying`.
    pub spans: Vec<(String, String)>,
    /// The track and the name of each span that is in no other.
    outermost: Vec<(String, String)>,
    /// The names of those that were cut off.
    pub unfinished: Vec<String>,
    /// The tracks at the two ends, and the arguments.
    pub arrows: Vec<(String, String, Value)>,
    pub dropped: u64,
}

impl Timeline {
    pub fn parse(text: &[u8]) -> Timeline {
        let file: Value = serde_json::from_slice(text).unwrap();
        let mut timeline = Timeline {
            dropped: file["otherData"]["dropped"].as_u64().unwrap(),
            ..Timeline::default()
        };
        let mut tracks = BTreeMap::<u64, (String, Vec<String>, f64)>::new();
        let (mut starts, mut slices) = (BTreeMap::new(), BTreeSet::new());
        for event in &file["traceEvents"].as_array().unwrap()[1..] {
            let (thread, time) = (event["tid"].as_u64().unwrap(), event["ts"].as_f64().unwrap());
            let (track, open, latest) = tracks.entry(thread).or_default();
            let (phase, name) =
                (event["ph"].as_str().unwrap(), event["name"].as_str().unwrap_or_default());
            if matches!(phase, "B" | "E") {
                assert!(std::mem::replace(latest, time) <= time, "{event}");
            }
            assert!(
                !matches!(phase, "s" | "f") || slices.contains(&(thread, time.to_bits())),
                "{event}"
            );
            match phase {
                "M" => *track = event["args"]["name"].as_str().unwrap().into(),
                "B" => {
                    timeline
                        .outermost
                        .extend(open.is_empty().then(|| (track.clone(), name.into())));
                    open.push(name.into());
                    timeline.spans.push((track.clone(), open.join("/")));
                }
                "E" => timeline.unfinished.extend(
                    Some(open.pop().unwrap()).filter(|_| event["args"]["unfinished"] == true),
                ),
                "X" => _ = slices.insert((thread, time.to_bits())),
                "s" => {
                    assert!(starts.insert(event["id"].as_u64(), (track.clone(), time)).is_none())
                }
                "f" => {
                    let (from, sent_at) = starts.remove(&event["id"].as_u64()).unwrap();
                    assert!(sent_at <= time, "{event}");
                    timeline.arrows.push((from, track.clone(), event["args"].clone()));
                }
                _ => assert_eq!(phase, "i"),
            }
        }
        assert!(
            starts.is_empty()
                && tracks.values().all(|(name, open, _)| !name.is_empty() && open.is_empty())
        );
        timeline
    }

    pub fn outermost(&self, track: &str) -> Vec<&str> {
        self.outermost.iter().filter(|(on, _)| on == track).map(|(_, name)| name.as_str()).collect()
    }
}
