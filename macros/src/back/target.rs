//! The syntax in which WGSL and CUDA C differ.

use super::namer;
use crate::ir::ops::Op;
use crate::ir::{LocalKind, Prim, Signature, Type};

pub trait Target {
    fn name(&self) -> &'static str;
    fn prim(&self, prim: Prim) -> &'static str;
    fn template(&self, op: &Op) -> Option<&'static str>;
    /// An integer literal. `value` is in range, and is not a signed type's minimum.
    fn integer(&self, value: i128, ty: Prim) -> String;
    /// The 64-bit unsigned integer of these halves.
    fn join_words(&self, low: &str, high: &str) -> String;
    fn variable(&self, name: &str, ty: &str, kind: LocalKind) -> String;
    /// What follows a variable that has no value, so that it starts as zero. The IR relies on that.
    fn zero_initializer(&self) -> &'static str;
    /// A statement that declares an array of these words.
    fn table(&self, name: &str, words: &str) -> String;
    fn param(&self, name: &str, ty: &str, writable: bool) -> String;
    /// A function's first line, up to its brace.
    fn header(&self, name: &str, params: &[String], result: Option<&str>) -> String;
    /// Declares a struct, given its fields' names and types.
    fn structure(&self, name: &str, fields: &[(String, String)]) -> String;
    /// The name and type of the field that holds an array's items.
    fn array_field(&self, item: &str, len: &str) -> (String, String);
    /// A struct's constructor expression. With no `parts`, it gives the type's zero.
    fn construct(&self, ty: &str, parts: &[String]) -> String;
    fn array_items(&self, items: &[String]) -> String;
    fn condition(&self, test: &str) -> String;
    fn loop_opening(&self) -> &'static str;
    /// The text that opens a block that `break` leaves and `continue` passes through. `}}` ends it.
    fn block_opening(&self) -> &'static str;

    fn type_name(&self, ty: &Type) -> String {
        ty.scalar().map_or_else(|| namer::compound(ty), |prim| self.prim(prim).to_owned())
    }

    /// A function's header, with any `first` parameter before its own. Slices are left out.
    fn signature(
        &self,
        name: &str,
        first: Option<String>,
        signature: &Signature,
        param_name: &dyn Fn(usize) -> String,
    ) -> String {
        let params = signature.params.iter().enumerate().filter(|(_, it)| !it.is_slice);
        let params = params
            .map(|(at, it)| self.param(&param_name(at), &self.type_name(&it.ty), it.writable));
        let result = (!signature.result.is_unit()).then(|| self.type_name(&signature.result));
        self.header(name, &Vec::from_iter(first.into_iter().chain(params)), result.as_deref())
    }
}
