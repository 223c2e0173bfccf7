//! Turns the profiler's recording into device time by kernel, and into a trace that Perfetto opens.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::error::{Error, Result};

/// A `ProfileOptions` that asks for the device's activity and the host's main events.
pub(super) fn options() -> Vec<u8> {
    Options {
        host_tracer_level: 1,
        device_tracer_level: 1,
        version: 1,
        raise_error_on_start_failure: true,
    }
    .encode_to_vec()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// The costliest first.
    pub kernels: Vec<KernelTime>,
    /// Their sum, for one execution.
    pub device_ms: f64,
    /// What an execution took while it was recorded.
    #[serde(skip)]
    pub traced_ms: f64,
    /// Chrome's trace event format.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub trace: String,
}

/// Averages for one execution.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelTime {
    pub kernel: String,
    pub instruction: Option<String>,
    pub launches: f64,
    pub ms: f64,
    /// The start and the end of each launch in all executions, in picoseconds.
    #[serde(skip)]
    pub spans: Vec<[i64; 2]>,
}

/// A kernel's time in its median execution. One interruption would make the mean of a small kernel
/// the largest of all.
fn usual_ms(spans: &mut [[i64; 2]], executions: usize) -> f64 {
    let ms =
        |spans: &[[i64; 2]]| spans.iter().map(|[start, end]| end - start).sum::<i64>() as f64 / 1e9;
    // The executions took different paths.
    if !spans.len().is_multiple_of(executions) {
        return ms(spans) / executions.max(1) as f64;
    }
    spans.sort_unstable();
    median(spans.chunks(spans.len() / executions).map(ms).collect())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    let at = |place: usize| times.get(place / 2).copied().unwrap_or(0.0);
    at(times.len().saturating_sub(1)).midpoint(at(times.len()))
}

impl Profile {
    /// The time in which any kernel runs, as a share of the sum of their times.
    pub fn busy_share(&self) -> f64 {
        let mut spans = Vec::from_iter(self.kernels.iter().flat_map(|kernel| &kernel.spans));
        spans.sort_unstable();
        let (mut busy, mut sum, mut until) = (0, 0, i64::MIN);
        for &[start, end] in spans {
            busy += (end - start.max(until)).max(0);
            sum += end - start;
            until = until.max(end);
        }
        if sum > 0 {
            busy as f64 / sum as f64
        } else {
            1.0
        }
    }

    /// `times_ms` has the time of each execution that was recorded.
    pub(super) fn read(recording: &[u8], times_ms: &[f64], is_gpu: bool) -> Result<Self> {
        let executions = times_ms.len();
        // XLA's profiler counts a byte of padding in its size.
        let space = Space::decode(recording)
            .or_else(|error| Space::decode(recording.strip_suffix(&[0]).ok_or(error)?));
        let space = space
            .map_err(|error| Error::environment(format!("the profile is damaged: {error}")))?;
        let start_ns = space
            .planes
            .iter()
            .flat_map(|plane| &plane.lines)
            .map(|line| line.timestamp_ns)
            .min()
            .unwrap_or(0);
        let mut totals: BTreeMap<(&str, Option<&str>), Vec<[i64; 2]>> = BTreeMap::new();
        let mut events = Vec::new();
        for (process, plane) in space
            .planes
            .iter()
            .enumerate()
            .filter(|(_, plane)| !plane.lines.is_empty())
        {
            events.push(json!({"ph": "M", "pid": process, "name": "process_name", "args": {"name": plane.name}}));
            let timeline = if is_gpu {
                Timeline::default()
            } else {
                plane.timeline(start_ns)
            };
            for (thread, line) in plane.lines.iter().enumerate() {
                events.push(json!({"ph": "M", "pid": process, "tid": thread, "name": "thread_name", "args": {"name": line.name}}));
                let is_stream =
                    plane.name.starts_with("/device:") && line.name.starts_with("Stream");
                for event in &line.events {
                    let name = name_of(&plane.event_names, event.name_id);
                    let instruction = plane.instruction_started_by(event);
                    let start_ps = line.start_ps(event, start_ns);
                    let later = instruction.and_then(|name| timeline.end_of(name, start_ps));
                    let duration_ps = later.map_or(event.duration_ps, |end| {
                        event.duration_ps.max(end - start_ps)
                    });
                    let start_us = start_ps as f64 / 1e6;
                    events.push(json!({
                        "ph": "X", "pid": process, "tid": thread, "name": name, "ts": start_us,
                        "dur": duration_ps as f64 / 1e6,
                        "args": {"instruction": instruction, "details": plane.text_stat(event, "kernel_details")},
                    }));
                    if is_stream || !is_gpu && instruction.is_some() {
                        let spans = totals.entry((name, instruction)).or_default();
                        spans.push([start_ps, start_ps.saturating_add(duration_ps)]);
                    }
                }
            }
        }
        if totals.is_empty() {
            return Err(Error::environment(format!(
                "the profiler saw no work on the device. {}",
                space.errors.join(" ")
            ))
            .with_help(
                "it needs a module that computes something, and on a GPU NVIDIA's CUPTI library; \
                 -v shows its log",
            ));
        }
        let share = 1.0 / executions.max(1) as f64;
        let mut kernels: Vec<KernelTime> = totals
            .into_iter()
            .map(|((kernel, instruction), mut spans)| KernelTime {
                kernel: kernel.to_owned(),
                instruction: instruction.map(str::to_owned),
                launches: spans.len() as f64 * share,
                ms: usual_ms(&mut spans, executions),
                spans,
            })
            .collect();
        kernels.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        let device_ms = kernels.iter().map(|kernel| kernel.ms).sum();
        Ok(Self {
            kernels,
            device_ms,
            traced_ms: median(times_ms.to_vec()),
            trace: json!({"displayTimeUnit": "ns", "traceEvents": events}).to_string(),
        })
    }
}

fn name_of(names: &HashMap<i64, Name>, id: i64) -> &str {
    names.get(&id).map_or("", |entry| &entry.name)
}

/// On the CPU, work that goes on in other threads ends with an event of this name.
const END: &str = "end: ";

/// A thread of the pool takes up a task with an event of this name.
const TASK_START: &str = "ThreadpoolListener::StartRegion";

/// When instructions start and end on the CPU. Every list of times is in order.
#[derive(Default)]
struct Timeline<'a> {
    instructions: HashMap<&'a str, Spans>,
    threads: Vec<Thread>,
}

#[derive(Default)]
struct Spans {
    starts: Vec<i64>,
    /// Each with the thread that reported it.
    ends: Vec<(i64, usize)>,
}

#[derive(Default)]
struct Thread {
    task_starts: Vec<i64>,
    instruction_starts: Vec<i64>,
}

impl Timeline<'_> {
    /// The first end from `start` on, unless the instruction starts again before it.
    fn end_of(&self, instruction: &str, start: i64) -> Option<i64> {
        let Spans { starts, ends } = self.instructions.get(instruction)?;
        let &(reported, thread) = ends.get(ends.partition_point(|&(end, _)| end < start))?;
        if first_after(starts, start).is_some_and(|next| next < reported) {
            return None;
        }
        // The task that finishes an instruction may run its users before it reports the end.
        let thread = &self.threads[thread];
        let tasks = thread.task_starts.partition_point(|&task| task <= reported);
        let task_start = thread.task_starts[..tasks].last().copied();
        let since = task_start.map_or(start, |task| task.max(start));
        let user_start = first_after(&thread.instruction_starts, since);
        Some(user_start.map_or(reported, |user| user.min(reported)))
    }
}

fn first_after(times: &[i64], time: i64) -> Option<i64> {
    let before = times.partition_point(|&other| other <= time);
    times.get(before).copied()
}

impl Line {
    fn start_ps(&self, event: &Event, origin_ns: i64) -> i64 {
        (self.timestamp_ns - origin_ns)
            .saturating_mul(1000)
            .saturating_add(event.offset_ps)
    }
}

impl Plane {
    fn timeline(&self, origin_ns: i64) -> Timeline<'_> {
        let mut instructions: HashMap<&str, Spans> = HashMap::new();
        let mut threads = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            let mut thread = Thread::default();
            for event in &line.events {
                let name = name_of(&self.event_names, event.name_id);
                let time = line.start_ps(event, origin_ns);
                if let Some(name) = name.strip_prefix(END) {
                    let spans = instructions.entry(name).or_default();
                    spans.ends.push((time, index));
                } else if name == TASK_START {
                    thread.task_starts.push(time);
                } else if self.instruction_started_by(event).is_some() {
                    instructions.entry(name).or_default().starts.push(time);
                    thread.instruction_starts.push(time);
                }
            }
            thread.task_starts.sort_unstable();
            thread.instruction_starts.sort_unstable();
            threads.push(thread);
        }
        for spans in instructions.values_mut() {
            spans.starts.sort_unstable();
            spans.ends.sort_unstable();
        }
        Timeline {
            instructions,
            threads,
        }
    }

    fn instruction_started_by<'a>(&'a self, event: &'a Event) -> Option<&'a str> {
        if name_of(&self.event_names, event.name_id).starts_with(END) {
            return None;
        }
        self.text_stat(event, "hlo_op")
    }

    /// A text is stored in place, or once among the names of the statistics.
    fn text_stat<'a>(&'a self, event: &'a Event, name: &str) -> Option<&'a str> {
        let stat = event
            .stats
            .iter()
            .find(|stat| name_of(&self.stat_names, stat.name_id) == name)?;
        stat.text
            .as_deref()
            .or_else(|| Some(name_of(&self.stat_names, stat.text_id?)))
    }
}

#[derive(Message)]
struct Options {
    #[prost(uint32, tag = "2")]
    host_tracer_level: u32,
    #[prost(uint32, tag = "3")]
    device_tracer_level: u32,
    #[prost(uint32, tag = "5")]
    version: u32,
    #[prost(bool, tag = "13")]
    raise_error_on_start_failure: bool,
}

#[derive(Message)]
struct Space {
    #[prost(message, repeated, tag = "1")]
    planes: Vec<Plane>,
    #[prost(string, repeated, tag = "2")]
    errors: Vec<String>,
}

#[derive(Message)]
struct Plane {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "3")]
    lines: Vec<Line>,
    #[prost(map = "int64, message", tag = "4")]
    event_names: HashMap<i64, Name>,
    #[prost(map = "int64, message", tag = "5")]
    stat_names: HashMap<i64, Name>,
}

#[derive(Message, PartialEq)]
struct Name {
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Message)]
struct Line {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(int64, tag = "3")]
    timestamp_ns: i64,
    #[prost(message, repeated, tag = "4")]
    events: Vec<Event>,
}

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "1")]
    name_id: i64,
    #[prost(int64, tag = "2")]
    offset_ps: i64,
    #[prost(int64, tag = "3")]
    duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    stats: Vec<Stat>,
}

#[derive(Message)]
struct Stat {
    #[prost(int64, tag = "1")]
    name_id: i64,
    #[prost(string, optional, tag = "5")]
    text: Option<String>,
    #[prost(int64, optional, tag = "7")]
    text_id: Option<i64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_interrupted_execution_does_not_count() {
        let spans = [[0, 1], [1, 3], [10, 11], [11, 90], [100, 102], [102, 104]];
        let mut spans = spans.map(|span| span.map(|ms| ms * 1_000_000_000));
        assert_eq!(usual_ms(&mut spans, 3), 4.0);
    }

    #[test]
    fn an_instruction_ends_where_the_task_that_finishes_it_starts_its_user() {
        const MS: i64 = 1_000_000_000;
        let names = ["tanh", "other", "sort", "end: tanh", TASK_START, "hlo_op"];
        let id = |name| names.iter().position(|&each| each == name).unwrap() as i64;
        let table = || (0..).zip(names.map(|name| Name { name: name.into() }));
        let event = |&(name, start, duration): &(&'static str, i64, i64)| {
            let instruction = Stat {
                name_id: id("hlo_op"),
                text: Some(name.into()),
                text_id: None,
            };
            let stats = (id(name) <= id("sort")).then_some(instruction);
            Event {
                name_id: id(name),
                offset_ps: start * MS,
                duration_ps: duration * MS,
                stats: stats.into_iter().collect(),
            }
        };
        let line = |events: &[_]| Line {
            events: events.iter().map(event).collect(),
            ..Line::default()
        };
        let helper = [
            (TASK_START, 1, 0),
            ("other", 2, 2),
            (TASK_START, 5, 0),
            ("sort", 8, 30),
            ("end: tanh", 39, 0),
        ];
        let planes = vec![Plane {
            name: "/host:CPU".into(),
            lines: vec![line(&[("tanh", 0, 1)]), line(&helper)],
            event_names: table().collect(),
            stat_names: table().collect(),
        }];
        let errors = Vec::new();
        let recording = Space { planes, errors }.encode_to_vec();
        let kernels = Profile::read(&recording, &[40.0], false).unwrap().kernels;
        let times: Vec<_> = kernels.iter().map(|k| (&*k.kernel, k.ms)).collect();
        assert_eq!(times, [("sort", 30.0), ("tanh", 8.0), ("other", 2.0)]);
    }

    #[test]
    fn only_streams_count_and_times_are_for_one_execution() {
        let names = |list: &[&str]| {
            list.iter()
                .zip(1..)
                .map(|(name, id)| {
                    (
                        id,
                        Name {
                            name: (*name).into(),
                        },
                    )
                })
                .collect()
        };
        let launch = || Event {
            name_id: 1,
            offset_ps: 0,
            duration_ps: 3_000_000_000,
            stats: vec![Stat {
                name_id: 1,
                text: None,
                text_id: Some(2),
            }],
        };
        let line = |name: &str| Line {
            name: name.into(),
            timestamp_ns: 5,
            events: vec![launch(), launch()],
        };
        let lines = vec![line("Stream #7"), line("XLA Ops")];
        let plane = Plane {
            name: "/device:GPU:0".into(),
            lines,
            event_names: names(&["gemm"]),
            stat_names: names(&["hlo_op", "dot.1"]),
        };
        let profile = Profile::read(
            &Space {
                planes: vec![plane],
                errors: vec![],
            }
            .encode_to_vec(),
            &[4.0, 4.0],
            true,
        )
        .unwrap();
        let kernel = &profile.kernels[0];
        assert_eq!(
            (
                profile.device_ms,
                kernel.launches,
                kernel.instruction.as_deref()
            ),
            (3.0, 1.0, Some("dot.1"))
        );
        assert!(profile.trace.contains(r#""dur":3000.0"#));
    }
}
