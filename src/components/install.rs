//! Puts a component in the cache, once, however many processes ask at the same time.

use std::fs::File;
use std::path::Path;

use super::download::{self, Fetched};
use super::pins::{self, Pin};
use super::{Component, Found, in_cache, unpack};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::interrupt;
use crate::support::settings;
use crate::worker::{self, Event};

/// Installs the pinned version in the cache. `again` replaces a copy that is there.
pub fn install(component: Component, again: bool) -> Result<Found> {
    let title = component.title();
    let version = component.pinned_version().ok_or_else(|| {
        Error::environment(format!(
            "{title} is not published for {}",
            std::env::consts::ARCH
        ))
        .with_help(format!(
            "build it yourself, and set {}",
            component.facts().variable
        ))
    })?;
    if settings::get().offline {
        return Err(
            Error::environment(format!("--offline forbids downloading {title}"))
                .with_help("leave out --offline, and unset XLATOOL_OFFLINE"),
        );
    }
    let root = component.cached_root(version)?;
    let named = format!("{title} ({} {version})", component.facts().package);
    let again = again || in_cache(component).is_none() && root.is_dir();
    once(&root, &named, again, &|staging, tree, hold| {
        fill(component, staging, tree, hold)
    })?;
    in_cache(component).ok_or_else(|| {
        Error::environment(format!(
            "{} vanished after it was installed",
            root.display()
        ))
    })
}

/// Given a staging folder, puts a whole component into a tree that does not exist yet.
type Fill<'a> = &'a dyn Fn(&Path, &Path, &interrupt::SignalGuard) -> Result<()>;

/// Makes the folder `root` in one step, unless it is there and not wanted `again`.
pub(super) fn once(root: &Path, title: &str, again: bool, fill: Fill<'_>) -> Result<()> {
    let result = lock(root, title).and_then(|_lock| {
        if root.is_dir() && !again {
            return Ok(());
        }
        worker::note(format!("Installing {title} in {}", root.display()));
        build(root, fill)
    });
    worker::tell(&Event::End);
    result.map_err(|error| error.context(format_args!("cannot install {title}")))
}

fn lock(root: &Path, title: &str) -> Result<File> {
    let open = || {
        root.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        File::create(root.with_added_extension("lock"))
    };
    let unwritable = |error| {
        files::cannot_write(root, &error).with_help("set XLATOOL_CACHE to a writable folder")
    };
    let file = open().map_err(unwritable)?;
    if file.try_lock().is_err() {
        worker::stage(format!("waiting for another process to install {title}"));
        // Where there are no locks, each process stages its own copy and the first to finish wins.
        let _ = file.lock();
    }
    Ok(file)
}

fn build(root: &Path, fill: Fill<'_>) -> Result<()> {
    let failed = |error| files::cannot_write(root, &error);
    let area = std::path::absolute(root)
        .map_err(failed)?
        .with_added_extension("partial");
    // Whatever is there was left by a process that was killed.
    let _ = std::fs::remove_dir_all(&area);
    let hold = interrupt::SignalGuard::new();
    let result = std::fs::create_dir_all(&area)
        .and_then(|()| tempfile::tempdir_in(&area))
        .map_err(failed)
        .and_then(|staging| {
            let tree = staging.path().join("tree");
            fill(staging.path(), &tree, &hold)?;
            let _ = std::fs::rename(root, staging.path().join("replaced"));
            std::fs::rename(&tree, root).or_else(|error| {
                if root.is_dir() {
                    Ok(())
                } else {
                    Err(failed(error))
                }
            })
        });
    let _ = std::fs::remove_dir(&area);
    result
}

fn fill(
    component: Component,
    staging: &Path,
    tree: &Path,
    hold: &interrupt::SignalGuard,
) -> Result<()> {
    let pins: Vec<Pin> = pins::of(component).collect();
    worker::stage(format!("downloading {}", component.title()));
    if let Fetched::Wheels(wheels) = download::fetch(&pins, staging, tree, hold)? {
        worker::stage(format!("unpacking {}", component.title()));
        let keep = |name: &str| is_needed(component, name);
        let unpacked = crate::support::parallel::map(&wheels, |wheel| {
            unpack::wheel(wheel, &pins, tree, keep, hold)
        });
        unpacked.into_iter().collect::<Result<()>>()?;
    }
    let file = component.facts().file;
    if !tree.join(file).is_file() {
        return Err(Error::environment(format!("its package holds no {file}")));
    }
    Ok(())
}

/// IREE's wheels are mostly Python bindings and tools that nothing here uses.
fn is_needed(component: Component, name: &str) -> bool {
    let needed: &[&str] = match component {
        Component::Mlir => &["/libIREECompiler.so", "/iree-lld", "/iree_platform_libs/"],
        Component::Iree => &["_libs/iree-run-module", "_libs/iree-benchmark-module"],
        _ => return true,
    };
    needed
        .iter()
        .chain(&[".dist-info/", ".libs/"])
        .any(|part| name.contains(part))
}
