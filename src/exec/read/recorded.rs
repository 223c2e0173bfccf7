//! The arrays of the call that a capture recorded, fitted to a program's parameters and results.

use std::borrow::Cow;

use super::Program;
use crate::backends::Port;
use crate::formats::capture::{Call, Record, RecordedArray};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

impl Program {
    pub fn recorded_call(&self) -> Option<&Call> {
        self.record.as_ref()?.call.as_ref()
    }

    pub fn has_captured_arguments(&self) -> bool {
        self.recorded_call()
            .is_some_and(|call| call.arguments.is_some())
    }

    /// From a capture or a snapshot. Empty if there are none.
    pub fn recorded_arguments(&self) -> Result<Cow<'_, [Tensor]>> {
        let captured = self
            .recorded_call()
            .and_then(|call| call.arguments.as_ref());
        let Some((record, arrays)) = self.record.as_ref().zip(captured) else {
            return Ok(Cow::Borrowed(&self.snapshot));
        };
        let ports = &self.signature.parameters;
        let arrays = self.fit(record, arrays, ports)?.into_iter().zip(ports);
        // Old releases of JAX pass a token as an empty array.
        let or_token = |(array, port): (Option<Tensor>, &Port)| match array {
            Some(array) => Ok(array),
            None if port.is_token() => Ok(Tensor::token()),
            None => Tensor::zeros(port.element, &port.whole(self.signature.grid).dims),
        };
        arrays.map(or_token).collect()
    }

    /// `None` where a result has no recorded value.
    pub fn recorded_results(&self) -> Result<Option<Vec<Option<Tensor>>>> {
        let captured = self.recorded_call().and_then(|call| call.results.as_ref());
        let fit =
            |(record, arrays): (_, &Vec<_>)| self.fit(record, arrays, &self.signature.results);
        self.record.as_ref().zip(captured).map(fit).transpose()
    }

    fn fit(
        &self,
        record: &Record,
        arrays: &[RecordedArray],
        ports: &[Port],
    ) -> Result<Vec<Option<Tensor>>> {
        const HELP: &str = "a recorded call fits the module as it was captured: leave --stage, \
                            --replicas and --partitions out";
        if arrays.len() != ports.len() {
            let (held, taken) = (arrays.len(), ports.len());
            let message = format!(
                "{} has {held} recorded arrays in place of {taken}",
                record.stem
            );
            return Err(Error::input(message).with_help(HELP));
        }
        let fit_one = |(array, port): (&RecordedArray, &Port)| {
            if port.is_token() {
                return Ok(None);
            }
            let Some(stored) = record.array(array)? else {
                return Ok(None);
            };
            let dims = port.whole(self.signature.grid).dims;
            // `pmap` adds and drops axes of size 1 around its module.
            let long =
                |dims: &[usize]| Vec::from_iter(dims.iter().copied().filter(|&size| size != 1));
            let held = if long(stored.dims()) == long(&dims) {
                stored.dims()
            } else {
                &dims
            };
            let array = stored
                .expect(port.element, held)
                .map_err(|error| error.with_help(HELP))?;
            array.reinterpret(port.element, &dims).map(Some)
        };
        arrays.iter().zip(ports).map(fit_one).collect()
    }
}
