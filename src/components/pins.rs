//! The exact wheels that make up each component.

use super::Component;

#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub(super) package: &'static str,
    pub(super) version: &'static str,
    pub(super) sha256: &'static str,
}

/// Empty when the component is not published for this machine.
pub(super) fn of(component: Component) -> impl Iterator<Item = Pin> {
    include_str!("pins.txt").lines().filter_map(move |line| {
        let mut words = line.split(' ');
        if words.next()? != component.name() || words.next()? != std::env::consts::ARCH {
            return None;
        }
        Some(Pin {
            package: words.next()?,
            version: words.next()?,
            sha256: words.next()?,
        })
    })
}
