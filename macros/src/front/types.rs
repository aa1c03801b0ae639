//! Converts written types, signatures and structs to the IR's types.

use std::rc::Rc;

use syn::ext::IdentExt;
use syn::{FnArg, Ident, ReturnType};

use super::names::{Names, spelled};
use super::size::TypeSize;
use crate::diagnostic::{Result, refuse};
use crate::ir::{Adt, Field, ParamType, Signature, Type};

/// The longest tuple that the runtime can carry to and from a device.
const MAX_TUPLE_LEN: usize = 12;
/// Limits a parameter or result: a launch has code for each word, which drivers compile slowly.
const MAX_PASSED_WORDS: usize = 64;
/// CUDA takes 4 KiB of arguments, some of them the launch's own.
const MAX_PARAMETER_WORDS: usize = 960;

/// `name`, if it is one of Rust's primitive types or a storage type.
pub fn primitive_name(name: &Ident) -> Option<&'static str> {
    "f32 f64 f16 bf16 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize bool char str"
        .split(' ')
        .find(|primitive| name == primitive)
}

pub fn unsupported(name: &str) -> String {
    let (computed_as, stored) = match name {
        "f16" | "bf16" => ("f32", "rounds it"),
        "u8" | "u16" => ("u32", "keeps the low bits"),
        "i8" | "i16" => ("i32", "keeps the low bits"),
        _ => {
            return format!(
                "kernels cannot use `{name}`; use a 32- or 64-bit number, `usize`, `bool`, a tuple, \
                 an array, or a `#[kernel]` struct or enum"
            );
        }
    };
    format!(
        "`{name}` is a storage type; write `{computed_as}` here, and pass a `Buffer<{name}>` to \
         the launch, whose store {stored}"
    )
}

/// The error for a cast to `ty`, if that is an 8- or 16-bit integer. It suggests two rewrites,
/// since Rust saturates from a float and wraps from an integer.
pub fn narrow_cast(ty: &syn::Type) -> Option<String> {
    let name = spelled(ty);
    let (wide, least, greatest, wrapped) = match name.as_str() {
        "u8" => ("u32", 0, 255, "x as u32 & 0xff"),
        "u16" => ("u32", 0, 65535, "x as u32 & 0xffff"),
        "i8" => ("i32", -128, 127, "(x as i32) << 24 >> 24"),
        "i16" => ("i32", -32768, 32767, "(x as i32) << 16 >> 16"),
        _ => return None,
    };
    Some(format!(
        "`{name}` is a storage type; for the same value as `{wide}`, write `x.clamp({least}.0, \
         {greatest}.0) as {wide}` from a float, or `{wrapped}` from an integer"
    ))
}

/// `expr` without parentheses.
pub fn ungrouped(expr: &syn::Expr) -> &syn::Expr {
    match expr {
        syn::Expr::Paren(inner) => ungrouped(&inner.expr),
        _ => expr,
    }
}

/// The type behind any reference, and whether that reference is `&mut`.
pub fn referent(ty: &syn::Type) -> (&syn::Type, bool) {
    match ty {
        syn::Type::Paren(inner) => referent(&inner.elem),
        syn::Type::Reference(reference) => (&reference.elem, reference.mutability.is_some()),
        _ => (ty, false),
    }
}

/// Converts the written type of a value, which may not be `()` or a reference.
pub fn value_type(written: &syn::Type, names: &Names) -> Result<Type> {
    let ty = match written {
        syn::Type::Paren(inner) => value_type(&inner.elem, names)?,
        syn::Type::Path(named) if named.qself.is_none() => names.ty(&named.path)?,
        syn::Type::Tuple(tuple) if tuple.elems.len() > MAX_TUPLE_LEN => {
            return refuse(
                tuple,
                format!("tuples hold at most {MAX_TUPLE_LEN} values; use a struct"),
            );
        }
        syn::Type::Tuple(tuple) if !tuple.elems.is_empty() => Type::Tuple(
            tuple.elems.iter().map(|item| value_type(item, names)).collect::<Result<_>>()?,
        ),
        syn::Type::Array(array) => {
            Type::Array(Box::new(value_type(&array.elem, names)?), array_len(&array.len)?)
        }
        syn::Type::Slice(_) => {
            return refuse(
                written,
                "a kernel sees one element, not a slice; take that element, or an array",
            );
        }
        syn::Type::Reference(_) => {
            return refuse(
                written,
                "only a parameter or a `let` can be a reference; use the value itself",
            );
        }
        _ => return refuse(written, unsupported(&spelled(written))),
    };
    TypeSize::of(&ty).check(written)?;
    Ok(ty)
}

pub fn array_len(len: &syn::Expr) -> Result<usize> {
    match ungrouped(len) {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(digits), .. }) => {
            match digits.base10_parse()? {
                0 => refuse(len, "kernels cannot use empty arrays; remove it"),
                count => Ok(count),
            }
        }
        _ => refuse(
            len,
            "`#[kernel]` cannot see the value of a const here; write the length as a number",
        ),
    }
}

/// The type after `->`, unless it is absent or `()`.
pub fn result_type(signature: &syn::Signature) -> Option<&syn::Type> {
    match &signature.output {
        ReturnType::Type(_, ty) if spelled(ty) != "()" => Some(ty),
        _ => None,
    }
}

pub fn typed_params(signature: &syn::Signature) -> impl Iterator<Item = &syn::PatType> {
    signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(param) => Some(param),
        FnArg::Receiver(_) => None,
    })
}

pub fn is_generic(signature: &syn::Signature) -> bool {
    signature.generics.type_params().next().is_some()
}

fn passed_type(written: &syn::Type, names: &Names) -> Result<Type> {
    let ty = value_type(written, names)?;
    if ty.words() > MAX_PASSED_WORDS {
        let bytes = 4 * MAX_PASSED_WORDS;
        return refuse(
            written,
            format!(
                "a parameter or result holds at most {bytes} bytes; split it, or use a `const`"
            ),
        );
    }
    Ok(ty)
}

pub fn signature(written: &syn::Signature, names: &Names) -> Result<Signature> {
    let params = typed_params(written).map(|param| {
        let (ty, writable) = referent(&param.ty);
        Ok(ParamType { ty: passed_type(ty, names)?, writable })
    });
    let params = params.collect::<Result<Vec<_>>>()?;
    // A parameter that is on the device takes two words for its address.
    if params.iter().map(|param| param.ty.words().max(2)).sum::<usize>() > MAX_PARAMETER_WORDS {
        let bytes = 4 * MAX_PARAMETER_WORDS;
        return refuse(
            &written.inputs,
            format!("a kernel's parameters hold at most {bytes} bytes; pass fewer"),
        );
    }
    let result = result_type(written).map_or(Ok(Type::UNIT), |ty| passed_type(ty, names))?;
    Ok(Signature { is_generic: is_generic(written), has_grad: false, params, result })
}

/// The type of a struct or, if `fields` is empty, of an enum.
pub fn adt(
    name: &Ident,
    attributes: &[syn::Attribute],
    fields: &syn::Fields,
    names: &Names,
) -> Result<Type> {
    let fields = fields.iter().zip(fields.members()).map(|(field, member)| {
        Ok(Field { name: member_name(&member), ty: value_type(&field.ty, names)? })
    });
    let mut derives = attributes.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let derives_eq = derives.any(|derive| {
        spelled(derive)
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|name| name == "PartialEq")
    });
    let adt =
        Adt { name: name.unraw().to_string(), fields: fields.collect::<Result<_>>()?, derives_eq };
    let ty = Type::Adt(Rc::new(adt));
    TypeSize::of(&ty).check(name)?;
    Ok(ty)
}

pub fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}
