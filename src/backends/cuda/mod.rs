//! NVIDIA's driver, through cudarc: what cards there are, and how fast their links are.
//!
//! Invariant: the driver loads at run time, and only in a worker process.
#![allow(unsafe_code)]

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{DriverError, result, sys};
use serde::{Deserialize, Serialize};

use crate::support::error::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub ordinal: usize,
    pub name: String,
    /// Such as `sm_90`.
    pub architecture: String,
    pub multiprocessors: i32,
    pub memory_bytes: usize,
    /// What its link to the host can do; measured only on request.
    pub pinned_copy_bytes_per_second: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NvidiaDriver {
    /// The newest CUDA that it runs, such as `13.0`.
    pub cuda_version: String,
    pub cards: Vec<Card>,
}

pub fn driver() -> Result<NvidiaDriver> {
    start()?;
    let describe = |ordinal: i32| -> Result<Card, DriverError> {
        let device = result::device::get(ordinal)?;
        // SAFETY: the device came from the driver.
        let attribute = |attribute| unsafe { result::device::get_attribute(device, attribute) };
        Ok(Card {
            ordinal: ordinal as usize,
            pinned_copy_bytes_per_second: None,
            name: result::device::get_name(device)?,
            architecture: format!(
                "sm_{}{}",
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
            ),
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            // SAFETY: the device came from the driver.
            memory_bytes: unsafe { result::device::total_mem(device) }?,
        })
    };
    let mut version = 0;
    // SAFETY: the driver is loaded, and writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }
        .result()
        .map_err(failed)?;
    let cards = (0..result::device::get_count().map_err(failed)?)
        .map(describe)
        .collect::<Result<_, _>>()
        .map_err(failed)?;
    Ok(NvidiaDriver {
        cuda_version: format!("{}.{}", version / 1000, version % 1000 / 10),
        cards,
    })
}

pub fn card(ordinal: usize) -> Result<Card> {
    Ok(cards_from(ordinal)?.swap_remove(0))
}

/// The card with this number and all after it, or an error that says what is missing.
pub fn cards_from(ordinal: usize) -> Result<Vec<Card>> {
    let mut cards = driver()?.cards;
    if ordinal < cards.len() {
        return Ok(cards.split_off(ordinal));
    }
    let names: Vec<String> = cards
        .iter()
        .map(|card| format!("cuda:{} ({})", card.ordinal, card.name))
        .collect();
    Err(Error::environment(format!("there is no cuda:{ordinal}"))
        .with_help(format!("this machine has {}", names.join(", "))))
}

pub(super) fn start() -> Result<()> {
    // SAFETY: this only tries to load the driver's library; cudarc would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::environment(
            "there is no NVIDIA GPU here: the driver (libcuda.so) is missing",
        )
        .with_help(
            "install NVIDIA's driver and then `xlatool setup cuda13`, or use --device cpu",
        ));
    }
    result::init().map_err(|error| {
        failed(error)
            .context("no NVIDIA GPU is usable")
            .with_help("check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
    })
}

pub(super) fn failed(error: DriverError) -> Error {
    Error::environment(format!("the CUDA driver says: {}", reason(error)))
}

/// The driver's words for a failure.
pub fn reason(error: DriverError) -> String {
    error.error_string().map_or_else(
        |_| format!("{:?}", error.0),
        |text| text.to_string_lossy().into_owned(),
    )
}
