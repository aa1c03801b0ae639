//! Types, signatures and struct layouts, as written.

use std::rc::Rc;

use syn::ext::IdentExt;
use syn::{FnArg, Ident, ReturnType};

use super::names::{Names, spelled};
use crate::ir::{Field, ParamType, Prim, Signature, Struct, Type};
use crate::rejection::{Result, refuse};

/// The longest tuple that the runtime can carry to and from a device.
const LONGEST_TUPLE: usize = 12;

/// `name`, if it is one of Rust's primitive types or a storage type.
pub fn primitive_name(name: &Ident) -> Option<&'static str> {
    "f32 f64 f16 bf16 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize bool char str"
        .split(' ')
        .find(|primitive| name == primitive)
}

pub fn unsupported(name: &str) -> String {
    let computed_as = match name {
        "f16" | "bf16" => "f32",
        "u8" | "u16" => "u32",
        "i8" | "i16" => "i32",
        _ => {
            return format!(
                "kernels cannot use `{name}`; use `f32`, `u32`, `i32`, `bool`, a tuple or a \
                 `#[kernel]` struct"
            );
        }
    };
    format!(
        "`{name}` is a storage type; write `{computed_as}` here, and pass a `Buffer<{name}>` to \
         the launch"
    )
}

/// `expr` without parentheses, or the invisible ones around a `macro_rules` argument.
pub fn ungrouped(expr: &syn::Expr) -> &syn::Expr {
    match expr {
        syn::Expr::Paren(inner) => ungrouped(&inner.expr),
        syn::Expr::Group(inner) => ungrouped(&inner.expr),
        _ => expr,
    }
}

/// The type behind any reference, and whether that reference is `&mut`.
pub fn referent(ty: &syn::Type) -> (&syn::Type, bool) {
    match ty {
        syn::Type::Paren(inner) => referent(&inner.elem),
        syn::Type::Group(inner) => referent(&inner.elem),
        syn::Type::Reference(reference) => (&reference.elem, reference.mutability.is_some()),
        _ => (ty, false),
    }
}

/// A type that holds a value: anything but `()`.
pub fn value_type(ty: &syn::Type, names: &Names) -> Result<Type> {
    match ty {
        syn::Type::Paren(inner) => value_type(&inner.elem, names),
        syn::Type::Group(inner) => value_type(&inner.elem, names),
        syn::Type::Path(named) if named.qself.is_none() => {
            let prim = named.path.get_ident().and_then(|name| Prim::named(&name.to_string()));
            prim.map_or_else(|| names.ty(&named.path), |prim| Ok(Type::Prim(prim)))
        }
        syn::Type::Tuple(tuple) if tuple.elems.len() > LONGEST_TUPLE => {
            refuse(ty, format!("tuples hold at most {LONGEST_TUPLE} values; use a struct"))
        }
        syn::Type::Tuple(tuple) if !tuple.elems.is_empty() => {
            let items = tuple.elems.iter().map(|item| value_type(item, names));
            items.collect::<Result<_>>().map(Type::Tuple)
        }
        syn::Type::Reference(_) => {
            refuse(ty, "only a parameter or a `let` can be a reference; use the value itself")
        }
        _ => refuse(ty, unsupported(&spelled(ty))),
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

pub fn signature(written: &syn::Signature, names: &Names) -> Result<Signature> {
    let params = typed_params(written).map(|param| {
        let (ty, writable) = referent(&param.ty);
        Ok(ParamType { ty: value_type(ty, names)?, writable })
    });
    Ok(Signature {
        params: params.collect::<Result<_>>()?,
        result: result_type(written).map_or(Ok(Type::UNIT), |ty| value_type(ty, names))?,
    })
}

pub fn layout(item: &syn::ItemStruct, names: &Names) -> Result<Type> {
    let fields = item.fields.iter().zip(item.fields.members()).map(|(field, member)| {
        Ok(Field { name: member_name(&member), ty: value_type(&field.ty, names)? })
    });
    let fields = fields.collect::<Result<_>>()?;
    Ok(Type::Struct(Rc::new(Struct { name: item.ident.unraw().to_string(), fields })))
}

pub fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}
