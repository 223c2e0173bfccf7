//! The host's end of infeed, outfeed, send and recv: arrays in from the user, and arrays out to
//! files.
//!
//! Invariant: every execution reads the same arrays from the start, and only the last one's output
//! is kept.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::backends::Kernel;
use crate::customcall::ffi::frame::Frame;
use crate::customcall::ffi::handler;
use crate::customcall::{Handler, Platform};
use crate::exec::read::Program;
use crate::support::error::{Error, Result};
use crate::tensor::{self, Fill, InputSpec, Tensor};

pub(in crate::exec) const RECEIVE_TARGET: &str = "xlatool.receive";
pub(in crate::exec) const SEND_TARGET: &str = "xlatool.send";

/// What the host gives to a program while it runs.
#[derive(Clone, Debug, Default)]
pub struct Feeds {
    /// Each with its channel: `infeed`, or `recv` and a number.
    pub arrays: Vec<(String, InputSpec)>,
    pub seed: u64,
}

/// A handler is a plain function pointer, so its state is the worker's.
static CHANNELS: Mutex<Channels> = Mutex::new(Channels {
    feeds: Feeds {
        arrays: Vec::new(),
        seed: 0,
    },
    read: BTreeMap::new(),
    sent: BTreeMap::new(),
});

struct Channels {
    feeds: Feeds,
    /// How many arrays each channel has given.
    read: BTreeMap<String, usize>,
    sent: BTreeMap<String, Vec<Tensor>>,
}

impl Feeds {
    pub(in crate::exec) fn check(&self, chain: &[Program]) -> Result<()> {
        let is_read = |channel: &String| {
            chain
                .iter()
                .any(|program| program.signature.channels.contains(channel))
        };
        match self.arrays.iter().find(|(channel, _)| !is_read(channel)) {
            Some((channel, _)) => Err(Error::usage(format!(
                "{} was given, and the module does not read that channel",
                flag(channel)
            ))),
            None => Ok(()),
        }
    }
}

fn flag(channel: &str) -> String {
    channel
        .strip_prefix("recv")
        .map_or("--infeed SPEC".to_owned(), |number| {
            format!("--recv {number}=SPEC")
        })
}

fn channels() -> MutexGuard<'static, Channels> {
    CHANNELS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(in crate::exec) fn open(feeds: &Feeds) {
    channels().feeds = feeds.clone();
}

pub(in crate::exec) fn rewind() {
    let mut channels = channels();
    channels.read.clear();
    channels.sent.clear();
}

/// Each array with the name of its file, such as `outfeed_0` or `send3_1`.
pub(in crate::exec) fn take_sent() -> Vec<(String, Tensor)> {
    let named = |(channel, arrays): (String, Vec<Tensor>)| {
        arrays
            .into_iter()
            .enumerate()
            .map(move |(index, array)| (format!("{channel}_{index}"), array))
    };
    std::mem::take(&mut channels().sent)
        .into_iter()
        .flat_map(named)
        .collect()
}

pub(in crate::exec) fn handlers(platform: Platform) -> Result<[Handler; 2]> {
    let handler = |name: &str, work: fn(&Frame<'_>) -> Result<()>| {
        Ok(Handler {
            name: name.to_owned(),
            kernel: Kernel::Handler(handler::native(platform, false, None, work)?),
        })
    };
    Ok([
        handler(RECEIVE_TARGET, receive)?,
        handler(SEND_TARGET, send)?,
    ])
}

fn receive(frame: &Frame<'_>) -> Result<()> {
    let channel = frame.string("channel").unwrap_or_default();
    let Channels { feeds, read, .. } = &mut *channels();
    let position = read.entry(channel.clone()).or_default();
    for result in frame
        .results()
        .into_iter()
        .filter(|result| result.element.is_array())
    {
        let dims: Vec<usize> = result.dims.iter().map(|&size| size as usize).collect();
        let Some((_, spec)) = feeds
            .arrays
            .iter()
            .filter(|(name, _)| *name == channel)
            .nth(*position)
        else {
            let wanted = tensor::ArrayType(result.element, &dims);
            return Err(Error::input(format!(
                "{channel} wants {wanted} after the {position} arrays that were given; add {}",
                flag(&channel)
            )));
        };
        *position += 1;
        let random = || {
            tensor::generate(
                result.element,
                &dims,
                Fill::Default,
                feeds.seed.wrapping_sub(*position as u64),
            )
        };
        let array = spec
            .resolve(result.element, &dims, random)
            .map_err(|error| error.context(format!("array {position} of {channel}")))?;
        result.write(array.bytes())?;
    }
    Ok(())
}

fn send(frame: &Frame<'_>) -> Result<()> {
    let arrays = frame
        .operands()
        .into_iter()
        .filter(|operand| operand.element.is_array())
        .map(|operand| operand.tensor());
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    channels()
        .sent
        .entry(frame.string("channel").unwrap_or_default())
        .or_default()
        .extend(arrays);
    Ok(())
}
