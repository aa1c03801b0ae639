//! Names for both shader languages.
//!
//! A user's name keeps its letters and gains a number, so it is never a keyword or a built-in of
//! any target. Names that begin with `kw_` or `fn_` belong to the generated code.

use crate::ir::{Function, Len, LocalId, Type};

/// `name` in ASCII letters, digits and single inner underscores.
pub fn sanitize(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    let is_free = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !matches!(name.split('_').next(), Some("kw" | "fn"));
    if is_free { name } else { format!("v{name}") }
}

pub fn local(function: &Function, id: LocalId) -> String {
    format!("{}_{}", sanitize(&function.locals[id.0].name), id.0)
}

/// The accessor of field or element `index`, without the leading dot.
pub fn field(ty: &Type, index: usize) -> String {
    match ty {
        Type::Adt(adt) => format!("{}_{index}", sanitize(&adt.fields[index].name)),
        Type::Option(_) => ["is_some", "value"][index].into(),
        // C cannot copy a bare array, so both languages wrap one in a struct.
        Type::Array(..) => format!("items[{index}]"),
        _ => format!("item_{index}"),
    }
}

/// An array's length, or the placeholder for one that the linker fills in.
pub fn len(len: Len) -> String {
    match len {
        Len::Known(len) => len.to_string(),
        Len::Const(index) => format!("$len{index}$"),
    }
}

/// The name of an aggregate. It follows from the layout alone, so that kernels
/// compiled in different crates agree on it, and two different `Config`s do not.
pub fn compound(ty: &Type) -> String {
    let part = |ty: &Type| ty.scalar().map_or_else(|| compound(ty), |prim| prim.name().to_owned());
    match ty {
        Type::Array(item, count) => return format!("Array{}_{}", len(*count), part(item)),
        Type::Option(value) => return format!("Option_{}", part(value)),
        _ => {}
    }
    let fields = ty.fields();
    let parts = fields.iter().map(|field| part(&field.ty)).collect::<Vec<_>>().join("_");
    match ty {
        Type::Adt(adt) => {
            let names = fields.iter().flat_map(|field| field.name.bytes().chain([b',']));
            format!("{}_x{:08x}", sanitize(&adt.name), fnv1a(names.chain(parts.bytes())))
        }
        _ => format!("Tuple{}_{parts}", fields.len()),
    }
}

/// A hash that, unlike the standard library's, is the same in every Rust release.
fn fnv1a(bytes: impl Iterator<Item = u8>) -> u32 {
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
