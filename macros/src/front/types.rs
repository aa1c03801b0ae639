//! Converts written types, signatures and structs to the IR's types.

use std::rc::Rc;

use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{FnArg, GenericArgument, GenericParam, Ident, PathArguments, ReturnType};

use super::names::{Names, spelled};
use super::size::{MAX_PASSED_WORDS, TypeSize};
use crate::chain;
use crate::diagnostic::{Result, if_accepted, refuse};
use crate::ir::{Adt, Field, Generic, Len, Origin, ParamType, Prim, Signature, Type, Variant};

/// The longest tuple that the runtime can carry to and from a device.
const MAX_TUPLE_LEN: usize = 12;
/// CUDA takes 4 KiB of arguments, some of them the launch's own.
const MAX_PARAMETER_WORDS: usize = 960;

pub const EMPTY_ARRAY: &str = "kernels cannot use empty arrays; remove it";

/// `name`, if it is one of Rust's primitive types or a storage type.
pub fn primitive_name(name: &Ident) -> Option<&'static str> {
    "f32 f64 f16 bf16 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize bool char str"
        .split(' ')
        .find(|primitive| name == primitive)
}

pub fn unsupported(name: &str) -> String {
    format!(
        "kernels cannot use `{name}`; use a number of up to 64 bits, `bool`, a tuple, an array, an \
         `Option`, or a `#[kernel]` struct or enum"
    )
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

/// The `T` of a segment such as `Option<T>`.
pub fn only_type_argument(segment: &syn::PathSegment) -> Option<&syn::Type> {
    let PathArguments::AngleBracketed(list) = &segment.arguments else { return None };
    match Vec::from_iter(&list.args)[..] {
        [GenericArgument::Type(ty)] => Some(ty),
        _ => None,
    }
}

/// Converts the written type of a value, which may not be `()` or a reference.
pub fn value_type(written: &syn::Type, names: &Names) -> Result<Type> {
    let ty = match written {
        syn::Type::Paren(inner) => value_type(&inner.elem, names)?,
        syn::Type::Path(named) if named.qself.is_none() => {
            match named.path.segments.last().and_then(only_type_argument) {
                Some(value) if names.is_option(&named.path) => {
                    let is_unit = spelled(value) == "()";
                    Type::Option(
                        if is_unit { Type::UNIT } else { value_type(value, names)? }.into(),
                    )
                }
                _ => names.ty(&named.path)?,
            }
        }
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
            Type::Array(Box::new(value_type(&array.elem, names)?), names.len(&array.len)?)
        }
        syn::Type::Slice(_) => {
            return refuse(written, "a kernel cannot store a slice; use an array");
        }
        syn::Type::Reference(_) => {
            return refuse(written, "a kernel cannot store a reference; use the value itself");
        }
        _ => return refuse(written, unsupported(&spelled(written))),
    };
    TypeSize::of(&ty).check(written.span())?;
    Ok(ty)
}

/// The type of a const. A table may be too long for a value, and then its length is left unknown.
pub fn const_type(written: &syn::Type, names: &Names) -> Result<Type> {
    let (item, len) = match referent(written).0 {
        syn::Type::Array(array) => (&array.elem, if_accepted(literal_len(&array.len))?.flatten()),
        syn::Type::Slice(slice) => (&slice.elem, None),
        other => return value_type(other, names),
    };
    let item = const_type(item, names)?;
    let len = len.filter(|len| TypeSize::of(&item).fits_times(*len));
    Ok(Type::Array(item.into(), len.map_or(Len::Const(0), Len::Known)))
}

/// An array's length, if it is written as a number.
pub fn literal_len(len: &syn::Expr) -> Result<Option<usize>> {
    let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(digits), .. }) = ungrouped(len) else {
        return Ok(None);
    };
    match digits.base10_parse()? {
        0 => refuse(len, EMPTY_ARRAY),
        count => Ok(Some(count)),
    }
}

/// The type after `->`, unless it is absent or `()`. A shared reference counts as its value.
pub fn result_type(signature: &syn::Signature) -> Option<&syn::Type> {
    let ReturnType::Type(_, ty) = &signature.output else { return None };
    match referent(ty) {
        (_, true) => Some(ty),
        (value, false) => (spelled(ty) != "()").then_some(value),
    }
}

pub fn typed_params(signature: &syn::Signature) -> impl Iterator<Item = &syn::PatType> {
    signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(param) => Some(param),
        FnArg::Receiver(_) => None,
    })
}

/// The type of a const parameter, if kernels have it.
pub fn const_param_type(param: &syn::ConstParam) -> Option<Prim> {
    Prim::named(&spelled(&param.ty)).filter(|prim| prim.is_integer() || *prim == Prim::Bool)
}

pub fn generics(signature: &syn::Signature) -> Vec<Generic> {
    let generics = signature.generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(_) => Some(Generic::Float),
        GenericParam::Const(param) => const_param_type(param).map(Generic::Const),
        GenericParam::Lifetime(_) => None,
    });
    generics.collect()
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
        let syn::Type::Slice(slice) = ty else {
            return Ok(ParamType::new(passed_type(ty, names)?, writable));
        };
        match value_type(&slice.elem, names)? {
            ty @ (Type::Prim(_) | Type::Float) if ty != Type::Prim(Prim::Usize) => {
                Ok(ParamType { ty, writable, is_slice: true })
            }
            _ => refuse(slice, "a launch takes slices only of what a tensor can hold"),
        }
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
    Ok(Signature {
        generics: generics(written),
        has_grad: false,
        is_detached: false,
        receiver: None,
        inlined: None,
        params,
        result,
    })
}

pub fn structure(item: &syn::ItemStruct, names: &Names) -> Result<Type> {
    adt(&item.ident, &item.attrs, fields(&item.fields, "", names)?, Vec::new())
}

pub fn enumeration(item: &syn::ItemEnum, names: &Names) -> Result<Type> {
    let has_tag = item.variants.iter().any(|variant| !matches!(variant.fields, syn::Fields::Unit));
    let mut all =
        Vec::from_iter(has_tag.then(|| Field { name: "tag".into(), ty: Type::Prim(Prim::I32) }));
    let mut variants = Vec::new();
    for variant in &item.variants {
        let (name, start) = (variant.ident.unraw().to_string(), all.len());
        all.extend(fields(&variant.fields, &format!("{name}."), names)?);
        variants.push(Variant { name, fields: start..all.len() });
    }
    adt(&item.ident, &item.attrs, all, variants)
}

fn fields(written: &syn::Fields, prefix: &str, names: &Names) -> Result<Vec<Field>> {
    let fields = written.iter().zip(written.members()).map(|(field, member)| {
        Ok(Field {
            name: format!("{prefix}{}", member_name(&member)),
            ty: value_type(&field.ty, names)?,
        })
    });
    fields.collect()
}

fn adt(
    name: &Ident,
    attributes: &[syn::Attribute],
    fields: Vec<Field>,
    variants: Vec<Variant>,
) -> Result<Type> {
    let mut derives = attributes.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let derives_eq = derives.any(|derive| {
        spelled(derive)
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|name| name == "PartialEq")
    });
    let origin = Origin { id: chain::unique_id(name.span()), krate: None };
    let ty = Type::Adt(Rc::new(Adt {
        name: name.unraw().to_string(),
        fields,
        variants,
        derives_eq,
        origin,
    }));
    TypeSize::of(&ty).check(name.span())?;
    Ok(ty)
}

pub fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}
