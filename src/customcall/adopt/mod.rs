//! Adopts an old Python library as it is: records the kernels that it registers, and writes the
//! package that makes it work on today's JAX.
//!
//! Invariant: the library's code runs only in a Python process of its own.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::trampolines::{
    self, MARK, escaped_string, manifest_header, relative_path, resolved, yaml_scalar,
};
use super::{Folder, Manifest, Platform};
use crate::support::error::{Error, Fault, Result};
use crate::support::files;
use crate::worker;

pub const MANIFEST: &str = "calls.yaml";
const REMOVED_NAMES: (&str, &str) = ("removed_names.py", include_str!("removed_names.py"));
const HLO_HELPERS: (&str, &str) = ("hlo_helpers.py", include_str!("hlo_helpers.py"));
const OLD_PRIMITIVE: (&str, &str) = ("old_primitive.py", include_str!("old_primitive.py"));
const PACKAGE: [(&str, &str); 5] = [
    ("__init__.py", include_str!("__init__.py")),
    ("spares.cc", include_str!("spares.cc")),
    REMOVED_NAMES,
    HLO_HELPERS,
    OLD_PRIMITIVE,
];

/// What importing a library showed.
#[derive(Default, Deserialize)]
pub struct ImportReport {
    /// The top-level packages of its modules.
    packages: Vec<String>,
    pub kernels: Vec<Registered>,
    /// What it uses that cannot be supplied, each as `file:line: what`.
    pub unsupplied: Vec<String>,
}

#[derive(Deserialize)]
pub struct Registered {
    pub name: String,
    pub platform: Platform,
    /// Registration does not tell the legacy versions apart.
    pub is_typed: bool,
    /// `None` for a kernel that no module hands out.
    pub capsule: Option<Capsule>,
}

/// As a manifest names one.
#[derive(Deserialize, serde::Serialize)]
pub struct Capsule {
    pub python: String,
    pub path: Option<String>,
    pub capsule: String,
    pub symbol: String,
}

impl ImportReport {
    /// Imports the modules beside the user's JAX.
    pub fn of(modules: &[String]) -> Result<Self> {
        let scratch = files::scratch_folder()?;
        let package = scratch.path().join("xlatool_survey");
        files::create_folder(&package)?;
        for (name, text) in [
            ("__main__.py", include_str!("survey.py")),
            REMOVED_NAMES,
            HLO_HELPERS,
            OLD_PRIMITIVE,
        ] {
            files::write_atomic(&package.join(name), text.as_bytes())?;
        }
        let answer = scratch.path().join("answer.json");
        let python = crate::python::command();
        let start = "import runpy, sys; sys.path.append(sys.argv.pop(1)); \
                     runpy.run_module('xlatool_survey', run_name='__main__')";
        worker::stage(format!("importing {}", modules.join(", ")));
        let mut survey = worker::command(&python);
        survey
            .args(["-B", "-X", "faulthandler", "-c", start])
            .args([scratch.path(), &answer])
            .args(modules);
        let (status, log) = worker::run_quietly(&mut survey).map_err(|error| {
            Error::environment(format!("{} does not start: {error}", python.display()))
                .with_help("set XLATOOL_PYTHON to the Python that has the library and JAX")
        })?;
        let outcome = std::fs::read(&answer).ok();
        let outcome =
            outcome.and_then(|json| serde_json::from_slice::<Result<Self, String>>(&json).ok());
        let help = format!(
            "{} needs JAX, the library and all that it imports; XLATOOL_PYTHON names another \
             Python",
            python.display()
        );
        match outcome {
            Some(survey) => survey.map_err(|why| Error::input(why).with_help(help)),
            None => {
                let fault = if status.code().is_some() {
                    Fault::Environment
                } else {
                    Fault::Crash
                };
                // After a crash, Python's fault handler lists the frames from the innermost.
                let is_frame =
                    |line: &&str| fault == Fault::Crash && line.starts_with("  File \"/");
                let frame = log.lines().find(is_frame).map(str::trim);
                let last = frame.or(log.trim().lines().last()).unwrap_or_default();
                let message = format!("cannot import {} ({}): {last}", modules.join(", "), status);
                Err(Error::new(fault, message).with_help(help))
            }
        }
    }

    /// For the file `output`. A library that lies with that file, or under the working folder, is
    /// named by a relative path, so that the two can move together.
    pub fn manifest(&self, output: &Path) -> String {
        let folder = resolved(output.parent().unwrap_or(output).join(".").as_path());
        let here = resolved(Path::new("."));
        let spell = |path: &str| {
            let root = resolved(Path::new(path));
            let is_near =
                root.starts_with(&folder) || folder.starts_with(&root) || root.starts_with(&here);
            match is_near {
                true => relative_path(&folder, &root).to_string_lossy().into_owned(),
                false => path.to_owned(),
            }
        };
        self.manifest_of(|_| true, spell)
    }

    fn manifest_of(
        &self,
        is_wanted: impl Fn(&Registered) -> bool,
        spell_path: impl Fn(&str) -> String,
    ) -> String {
        let mut targets: BTreeMap<&str, Vec<&Registered>> = BTreeMap::new();
        for kernel in self.kernels.iter().filter(|kernel| is_wanted(kernel)) {
            targets.entry(&kernel.name).or_default().push(kernel);
        }
        let mut text = format!(
            "# {MARK}. Version 2 is what JAX's lowerings use unless they set `api_version`.\n{}",
            manifest_header(targets.is_empty())
        );
        for (name, kernels) in targets {
            let version = if kernels[0].is_typed { 4 } else { 2 };
            text += &format!("  {}:\n    api_version: {version}\n", yaml_scalar(name));
            for Registered {
                platform, capsule, ..
            } in kernels
            {
                let place = capsule
                    .as_ref()
                    .map_or("{}  # No module hands it out.".to_owned(), |capsule| {
                        capsule.yaml(&spell_path)
                    });
                text += &format!("    {platform}: {place}\n");
            }
        }
        text
    }

    /// Writes the package and builds it. Gives the number of its targets.
    pub fn write_package(&self, place: &Path) -> Result<usize> {
        let text = self.manifest_of(|kernel| !kernel.is_typed, str::to_owned);
        let scratch = files::scratch_folder()?;
        let draft = scratch.path().join(MANIFEST);
        files::write_atomic(&draft, text.as_bytes())?;
        let manifest = Manifest::read(Some(&draft))?;
        let mut package = Folder::of_manifest(&manifest, Platform::Cpu)?.render(place)?;
        package.add(MANIFEST, text)?;
        for (name, text) in PACKAGE {
            package.add(name, text.to_owned())?;
        }
        let libraries = Vec::from_iter(self.packages.iter().map(|name| escaped_string(name)));
        let libraries = format!("list[str] = [{}]", libraries.join(", "));
        let typed_calls = include_str!("typed_calls.py").replacen("list[str] = []", &libraries, 1);
        package.add("typed_calls.py", typed_calls)?;
        let count = package.write()?;
        worker::stage("building the trampolines");
        trampolines::build(place).map(|()| count)
    }
}

impl Capsule {
    fn yaml(&self, spell_path: impl Fn(&str) -> String) -> String {
        let path = self.path.as_deref().map(spell_path);
        let keys = [
            ("python", Some(&self.python)),
            ("path", path.as_ref()),
            ("capsule", Some(&self.capsule)),
            ("symbol", Some(&self.symbol)),
        ];
        let entry =
            |(key, value): (&str, Option<&String>)| Some(format!("{key}: {}", yaml_scalar(value?)));
        format!(
            "{{{}}}",
            Vec::from_iter(keys.into_iter().filter_map(entry)).join(", ")
        )
    }
}
