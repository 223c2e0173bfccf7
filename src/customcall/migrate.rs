//! Decides what each call becomes, and which trampoline it then needs.

use std::collections::BTreeMap;

use super::attributes::{FfiAttributes, FfiValue};
use super::call::{CallSignature, Rewrites, Sites, spell};
use super::record::{self, Binding, Tuples};
use super::sites::ModuleSites;
use super::{Builtin, Call, Manifest, Platform, config, upgrade};
use crate::hlo::{ApiVersion, ElementType, Module, Shape};
use crate::support::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Migration<'a> {
    pub to: ApiVersion,
    pub manifest: &'a Manifest,
    /// For the targets that the manifest does not place.
    pub platform: Platform,
    /// Kernel names; a final `*` matches any ending. An empty `only` selects all.
    pub only: &'a [String],
    pub skip: &'a [String],
    pub allow_lossy: bool,
    /// Whether calls of kernels that jaxlib has dropped move to today's, and get no trampoline.
    pub upgrade: bool,
}

/// How one call reaches its kernel once it is migrated.
#[derive(Clone, Debug)]
pub struct Route {
    pub call: Call,
    /// Its place in [`Sites::calls`].
    pub index: usize,
    pub is_changed: bool,
    pub binding: Binding,
    pub platforms: Vec<Platform>,
    /// `None` for a typed call that stays as it is, which need not even be readable.
    pub frame: Option<CallLayout>,
}

/// All that a kernel receives but the buffers' contents and its descriptor.
#[derive(Clone, Debug)]
pub struct CallLayout {
    pub signature: CallSignature,
    /// What a legacy kernel expects; empty for the usual ones.
    pub tuples: String,
    /// Of a typed kernel.
    pub attributes: FfiAttributes,
}

/// Moves every call to a kernel in a module to one version. Says whether any moved.
pub fn migrate_module(module: &mut Module, to: ApiVersion) -> Result<bool> {
    let sites = ModuleSites::new(module);
    let rewrites = rewrites(&Migration::new(to, &Manifest::default(), Platform::Cpu).plan(&sites)?);
    let changes = sites.locate(rewrites);
    Ok(changes.apply(module))
}

pub(super) fn rewrites(routes: &[Route]) -> Rewrites {
    routes
        .iter()
        .filter(|route| route.is_changed)
        .map(|route| (route.index, route.call.clone()))
        .collect()
}

impl<'a> Migration<'a> {
    pub fn new(to: ApiVersion, manifest: &'a Manifest, platform: Platform) -> Self {
        Self {
            to,
            manifest,
            platform,
            only: &[],
            skip: &[],
            allow_lossy: false,
            upgrade: false,
        }
    }

    fn selects(&self, call: &Call) -> bool {
        self.selects_name(record::kernel_name(call))
    }

    pub fn selects_name(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == name, |start| name.starts_with(start))
        };
        (self.only.is_empty() || self.only.iter().any(matches)) && !self.skip.iter().any(matches)
    }

    pub(super) fn upgrades(&self, call: &Call) -> bool {
        self.upgrade && upgrade::is_dropped(call) && self.selects(call)
    }

    fn kernel_calls<'s>(&self, sites: &'s dyn Sites) -> impl Iterator<Item = (usize, &'s Call)> {
        sites
            .calls()
            .iter()
            .enumerate()
            .filter(|(_, call)| !self.manifest.is_builtin(&call.target))
    }

    /// The calls that [`Migration::plan`] would change, found with far less work.
    pub fn pending<'s>(&self, sites: &'s dyn Sites) -> Result<Vec<&'s Call>> {
        let mut pending = Vec::new();
        for (index, call) in self
            .kernel_calls(sites)
            .filter(|(_, call)| self.selects(call))
        {
            // A baked call goes stale when its module is edited.
            let is_baked = record::kernel_name(call) != call.target;
            // So does one whose kernel has since been given fields, or a typed handler.
            let may_be_stale = is_baked
                || self.manifest.target(&call.target).is_some()
                    && record::recorded_kernel(call).is_some();
            if call.version != self.to
                || self.upgrades(call)
                || may_be_stale && self.route(sites, index)?.is_changed
            {
                pending.push(call);
            }
        }
        Ok(pending)
    }

    /// A route for each call to a kernel, but for unselected ones that need no trampoline.
    pub fn plan(&self, sites: &dyn Sites) -> Result<Vec<Route>> {
        let mut routes = Vec::new();
        let mut errors = BTreeMap::new();
        for (index, call) in self.kernel_calls(sites) {
            let route = if self.upgrades(call) {
                continue;
            } else if self.selects(call) {
                self.route(sites, index)
            } else if self.binding(call).is_ok_and(|binding| binding.is_migrated) {
                let kept = Self {
                    to: call.version,
                    ..*self
                }
                .route(sites, index);
                kept.map(|route| Route {
                    call: call.clone(),
                    is_changed: false,
                    ..route
                })
            } else {
                continue;
            };
            match route {
                Ok(route) => routes.push(route),
                // Saying it once is enough, however many calls it holds for.
                Err(error) => drop(
                    errors
                        .entry(error.message().to_owned())
                        .or_insert((index, error)),
                ),
            }
        }
        Error::all(in_order(errors.into_values()).chain(conflicts(&routes)))?;
        Ok(routes)
    }

    fn platforms(&self, kernel: &str) -> Vec<Platform> {
        let placed: Vec<_> = self
            .manifest
            .target(kernel)
            .iter()
            .flat_map(|target| target.platforms())
            .collect();
        if placed.is_empty() {
            vec![self.platform]
        } else {
            placed
        }
    }

    pub(super) fn binding(&self, call: &Call) -> Result<Binding> {
        let kernel = record::kernel_name(call);
        let target = self.manifest.target(kernel);
        let declared = target.and_then(|target| target.api_version);
        let mut binding = Binding::of(call, declared, &self.platforms(kernel))?;
        let is_legacy = binding.version != ApiVersion::TypedFfi;
        if let Some(fields) = target.and_then(|target| target.descriptor.as_ref())
            && is_legacy
        {
            let sized = fields.sized(binding.payload.len(), kernel);
            binding.fields = Some(sized.map_err(|error| call.label(error, "this call"))?);
        }
        // Without a sign that the kernel was rewritten, two versions are more likely a mistake.
        let was_rewritten = binding.is_migrated
            || binding.fields.is_some()
            || target.is_some_and(|target| !target.replaces.is_empty());
        match declared {
            Some(ApiVersion::TypedFfi) if is_legacy && was_rewritten => {
                Ok(binding.into_replacement())
            }
            Some(declared) if declared != binding.version => {
                let said = spell(declared);
                let seen = spell(binding.version);
                let error = Error::input(format!(
                    "the manifest gives `{kernel}` version {said}, but the module gives it {seen}"
                ))
                .with_help(
                    "a kernel has one version: correct the call, or the manifest's `api_version`",
                );
                Err(call.label(error, "this call"))
            }
            _ => Ok(binding),
        }
    }

    pub(super) fn route(&self, sites: &dyn Sites, index: usize) -> Result<Route> {
        let call = &sites.calls()[index];
        let binding = self.binding(call)?;
        let platforms = self.platforms(&binding.kernel);
        let mut route = Route {
            call: call.clone(),
            index,
            is_changed: false,
            binding,
            platforms,
            frame: None,
        };
        if self.to == ApiVersion::TypedFfi && call.version == self.to && !route.binding.is_migrated
        {
            return Ok(route);
        }
        let signature = sites.signature(index)?;
        self.retarget(&mut route, signature)
            .map_err(|error| call.label(error, "this call"))?;
        route.is_changed = route.call.version != call.version
            || route.call.target != call.target
            || route.call.config != call.config;
        Ok(route)
    }

    fn retarget(&self, route: &mut Route, signature: CallSignature) -> Result<()> {
        let binding = &route.binding;
        let from = route.call.version;
        let is_typed = binding.version == ApiVersion::TypedFfi;
        let own = signature.tuples();
        let usual = signature.usual_tuples();
        let expected = match &binding.tuples {
            Tuples::OfTheCall => &own,
            Tuples::Usual => &usual,
            Tuples::Recorded(tuples) => tuples,
        };
        let tuples = if *expected == usual {
            String::new()
        } else {
            expected.clone()
        };
        let attributes = if is_typed {
            binding.attributes()?
        } else {
            FfiAttributes::new()
        };
        let is_native = self.to == binding.version && (is_typed || *expected == own);
        let frame = CallLayout {
            signature,
            tuples,
            attributes,
        };

        if !is_native && self.to != ApiVersion::TypedFfi {
            self.check_baking(route, &frame.signature)?;
            route.call.target = binding.baked_name(&frame.tuples, &frame.content(binding, self.to));
        } else {
            route.call.target = binding.kernel.clone();
        }
        match (
            from == ApiVersion::TypedFfi,
            self.to == ApiVersion::TypedFfi,
        ) {
            (false, true) if is_typed => route.call.config = binding.payload.clone(),
            (false, true) => route.call.config = binding.typed_config(&frame.tuples),
            (true, false) if !is_typed => {
                route.call.config = config::carrying(&binding.payload, &route.platforms)
            }
            _ if binding.replaced.is_some() => route.call.config = binding.payload.clone(),
            (true, true) if !is_typed && lacks_fields(&route.call, binding) => {
                route.call.config = binding.typed_config(&frame.tuples)
            }
            _ => {}
        }
        route.call.version = self.to;
        route.frame = Some(frame);
        Ok(())
    }

    fn check_baking(&self, route: &Route, signature: &CallSignature) -> Result<()> {
        let kernel = &route.binding.kernel;
        let version = route.binding.version;
        let refuse = |why: &str, help: &str| {
            Err(Error::input(format!(
                "`{kernel}` cannot move to version {}: {why}",
                spell(self.to)
            ))
            .with_help(help))
        };
        let loses_status =
            self.to == ApiVersion::Original && version != self.to && route.call.version != self.to;
        if loses_status && !self.allow_lossy {
            return refuse(
                "that version has no way to report a failure",
                "with --allow-lossy, a failure prints its message and aborts the process",
            );
        }
        if version != ApiVersion::TypedFfi {
            return Ok(());
        }
        if route.call.calls_computations {
            return refuse(
                "a legacy call cannot pass on a called computation",
                "leave it at typed FFI with --skip",
            );
        }
        let is_known = |leaf: &&Shape| leaf.is_token() || leaf.is_array() && !leaf.is_unbounded();
        if !signature
            .operands
            .leaves()
            .iter()
            .chain(&signature.result.leaves())
            .all(is_known)
        {
            return refuse(
                "its trampoline must hold every buffer's element type and shape, and not all are \
                 known",
                "migrate the module once its shapes are static, or leave this call at typed FFI \
                 with --skip",
            );
        }
        Ok(())
    }
}

/// Whether a typed call has other fields than its legacy kernel has been given.
fn lacks_fields(call: &Call, binding: &Binding) -> bool {
    Binding::of(call, Some(binding.version), &[]).is_ok_and(|own| own.fields != binding.fields)
}

impl Route {
    /// Whether a legacy call goes through a trampoline of its own.
    pub fn is_baked(&self) -> bool {
        self.call.target != self.binding.kernel
    }

    pub fn needs_trampoline(&self) -> bool {
        self.is_baked() || self.call.version != self.binding.version
    }
}

impl CallLayout {
    /// What a trampoline holds, in a form that no reprinting of the module changes.
    fn content(&self, binding: &Binding, to: ApiVersion) -> Vec<u8> {
        fn add_bytes(content: &mut Vec<u8>, bytes: &[u8]) {
            content.extend((bytes.len() as u64).to_le_bytes().iter().chain(bytes));
        }
        fn add_numbers(
            content: &mut Vec<u8>,
            kind: u8,
            element: ElementType,
            numbers: impl Iterator<Item = u64>,
        ) {
            content.extend([kind, element.number() as u8]);
            add_bytes(
                content,
                &numbers.flat_map(u64::to_le_bytes).collect::<Vec<_>>(),
            );
        }
        fn add_attributes(content: &mut Vec<u8>, attributes: &FfiAttributes) {
            content.extend((attributes.len() as u64).to_le_bytes());
            for (name, value) in attributes {
                add_bytes(content, name.as_bytes());
                match value {
                    FfiValue::Scalar(element, bits) => {
                        add_numbers(content, b'n', *element, [*bits].into_iter())
                    }
                    FfiValue::Array(element, items) => {
                        add_numbers(content, b'a', *element, items.iter().copied())
                    }
                    FfiValue::String(bytes) => {
                        content.push(b's');
                        add_bytes(content, bytes);
                    }
                    FfiValue::Dictionary(inner) => {
                        content.push(b'd');
                        add_attributes(content, inner);
                    }
                }
            }
        }
        let mut content = vec![to.number() as u8];
        add_bytes(&mut content, self.signature.tuples().as_bytes());
        if binding.version != ApiVersion::TypedFfi {
            add_bytes(&mut content, &binding.payload);
            return content;
        }
        for leaf in self
            .signature
            .operands
            .leaves()
            .into_iter()
            .chain(self.signature.result.leaves())
        {
            add_numbers(
                &mut content,
                b'b',
                leaf.element_type(),
                leaf.dimensions().iter().map(|&size| size as u64),
            );
        }
        add_attributes(&mut content, &self.attributes);
        content
    }
}

/// Sorts errors by their calls' indices.
pub(super) fn in_order(
    errors: impl Iterator<Item = (usize, Error)>,
) -> impl Iterator<Item = Error> {
    errors.collect::<BTreeMap<_, _>>().into_values()
}

/// An error for each kernel that the routes give two versions.
pub(super) fn conflicts(routes: &[Route]) -> Vec<Error> {
    let mut first_calls = BTreeMap::new();
    let mut errors = BTreeMap::new();
    for route in routes {
        let first: &Route = first_calls.entry(&route.binding.kernel).or_insert(route);
        if first.binding.version != route.binding.version {
            errors.entry(&route.binding.kernel).or_insert_with(|| {
                let error = two_versions(
                    &route.binding.kernel,
                    first.binding.version,
                    route.binding.version,
                );
                let error = route
                    .call
                    .label(error, format!("version {}", spell(route.binding.version)));
                first
                    .call
                    .label(error, format!("version {}", spell(first.binding.version)))
            });
        }
    }
    errors.into_values().collect()
}

pub(super) fn two_versions(kernel: &str, one: ApiVersion, other: ApiVersion) -> Error {
    Error::input(format!(
        "`{kernel}` is called at two API versions: {} and {}",
        spell(one),
        spell(other)
    ))
    .with_help(
        "a kernel has one version: correct a call, or rename one target. If a typed call is meant \
         for the legacy kernel, give the kernel's `api_version` in a manifest",
    )
}

impl Manifest {
    /// Whether a target is left alone.
    pub fn is_builtin(&self, target: &str) -> bool {
        match self.target(target) {
            Some(entry) if entry.builtin || entry.platforms().next().is_some() => entry.builtin,
            _ => Builtin::of(target).is_some(),
        }
    }
}
