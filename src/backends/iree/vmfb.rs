//! What an IREE module tells without the runtime: its entry's types, and its AMD code objects.

use memchr::memmem;

use crate::backends::target::amdgpu::Key;
use crate::hlo::ElementType;
use crate::hlo::numeric::little_endian;
use crate::stablehlo::Type;
use crate::stablehlo::scan;
use crate::support::error::{Error, Result, clip};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmfbSignature {
    pub function: String,
    pub parameters: Vec<(ElementType, Vec<usize>)>,
    pub results: Vec<(ElementType, Vec<usize>)>,
}

impl VmfbSignature {
    /// That of the function `main`, else of the only one.
    pub fn of(vmfb: &[u8]) -> Result<Self> {
        let text: String = declarations(vmfb)
            .map(|declaration| as_function(declaration) + "\n")
            .collect();
        if text.is_empty() {
            return Err(Error::input(
                "this IREE module is damaged, or declares no function with tensor types",
            )
            .with_help("build it again with `xlatool compile --emit vmfb`"));
        }
        // The labels would point into the declarations, which the user does not see.
        let function =
            scan::entry_function(&text).map_err(|error| Error::input(error.message()))?;
        let arrays =
            |values: &[scan::Declaration]| values.iter().map(array).collect::<Result<Vec<_>>>();
        Ok(Self {
            function: function.name.to_string(),
            parameters: arrays(&function.arguments)?,
            results: arrays(&function.results)?,
        })
    }
}

/// The values of `iree.abi.declaration`. A flatbuffer stores a string's length right before it.
fn declarations(vmfb: &[u8]) -> impl Iterator<Item = &str> {
    memmem::find_iter(vmfb, "sync func @").filter_map(|at| {
        let length = u32::from_le_bytes(*vmfb[..at].last_chunk()?) as usize;
        std::str::from_utf8(vmfb[at..].get(..length)?).ok()
    })
}

/// IREE names results as it does arguments, which MLIR's syntax does not allow.
fn as_function(declaration: &str) -> String {
    let declaration = declaration.replacen("sync func", "func.func", 1);
    let Some((head, results)) = declaration.rsplit_once(") -> (") else {
        return declaration;
    };
    let types: String = results
        .split('%')
        .map(|named| named.split_once(": ").map_or(named, |(_, rest)| rest))
        .collect();
    format!("{head}) -> ({types}")
}

fn array(value: &scan::Declaration) -> Result<(ElementType, Vec<usize>)> {
    // Unsigned integers are signless inside IREE, with the true type beside them.
    let written = value
        .attribute("iree.abi.encoding")
        .map_or(value.of_type, |encoding| encoding.value);
    let refuse = |what: &str| {
        Error::input(format!(
            "IREE cannot be given or asked for {what}: {}",
            clip(written.text, 100)
        ))
    };
    let Ok(Type::Tensor(tensor)) = Type::read(written) else {
        return Err(refuse("what is not an array"));
    };
    let element = ElementType::from_mlir_name(&tensor.element)
        .filter(|element| element.bit_width() >= 8 || *element == ElementType::Pred);
    let dims = tensor
        .dims
        .iter()
        .map(|&size| usize::try_from(size).ok())
        .collect::<Option<_>>();
    Ok((
        element.ok_or_else(|| refuse("elements of this type"))?,
        dims.ok_or_else(|| {
            refuse("a dynamic shape").with_help("compile the module with static shapes")
        })?,
    ))
}

/// An HSA code object, as ROCm's `hipModuleLoad` takes it.
pub struct CodeObject<'a> {
    /// Its first kernel's, which is fit to be a file's name.
    pub name: String,
    /// From its ELF flags.
    pub target: Option<Key>,
    pub bytes: &'a [u8],
}

/// Empty for another target, and for a module that computes nothing.
pub fn code_objects(vmfb: &[u8]) -> Vec<CodeObject<'_>> {
    /// 64 bits, little-endian, version 1, for AMD's HSA.
    const ELF_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
    let read = |(index, start): (usize, usize)| {
        let elf = &vmfb[start..];
        let field = |at: usize, size: usize| Some(little_endian(elf.get(at..at + size)?) as usize);
        // The table of sections comes last.
        let table = field(40, 8)?;
        let flags = field(48, 4)?;
        let entry_size = field(58, 2)?;
        let entries = field(60, 2)?;
        let bytes = elf.get(..table.checked_add(entry_size * entries)?)?;
        let name = first_kernel(bytes).map_or_else(|| format!("object_{index}"), str::to_owned);
        Some(CodeObject {
            name,
            target: Key::from_elf_flags(flags as u32),
            bytes,
        })
    };
    memmem::find_iter(vmfb, ELF_START)
        .enumerate()
        .filter_map(read)
        .collect()
}

/// Each kernel has a descriptor whose symbol ends in `.kd`.
fn first_kernel(elf: &[u8]) -> Option<&str> {
    const LONGEST: usize = 200;
    let before = &elf[..memmem::find(elf, b".kd\0")?];
    let length = before
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
        .count();
    std::str::from_utf8(&before[before.len() - length..][..length.min(LONGEST)])
        .ok()
        .filter(|name| !name.is_empty())
}
