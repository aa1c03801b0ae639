//! The types and helper functions that a shader needs, gathered as it is printed.

use std::cell::RefCell;
use std::collections::HashMap;

use super::{Target, namer, shader, template};
use crate::diagnostic::Result;
use crate::ir::ops::{self, Instance};
use crate::ir::{Prim, Type};

thread_local! {
    /// Caches each helper's text, after its dependencies, by target and name. Kernels share many.
    static HELPERS: RefCell<HashMap<(&'static str, String), Vec<String>>> = RefCell::default();
}

pub struct Support<'a> {
    target: &'a dyn Target,
    /// The declarations, in dependency order.
    pub items: Vec<String>,
}

impl<'a> Support<'a> {
    pub fn new(target: &'a dyn Target) -> Self {
        Self { target, items: Vec::new() }
    }

    fn add(&mut self, item: String) {
        if !self.items.contains(&item) {
            self.items.push(item);
        }
    }

    /// Returns the name of `ty`, declaring its struct first if it is an aggregate.
    pub fn ty(&mut self, ty: &Type) -> String {
        let fields = match ty {
            Type::Array(item, len) => {
                vec![self.target.array_field(&self.ty(item), &namer::len(*len))]
            }
            _ => (0..)
                .zip(ty.fields())
                .map(|(at, it)| (namer::field(ty, at), self.ty(&it.ty)))
                .collect(),
        };
        let name = self.target.type_name(ty);
        if !fields.is_empty() {
            self.add(self.target.structure(&name, &fields));
        }
        name
    }

    /// An expression that applies `row`. `as_call` forces a helper call, which WGSL does not fold.
    pub fn apply(
        &mut self,
        row: Instance,
        operands: &[impl AsRef<str>],
        as_call: bool,
    ) -> Result<String> {
        let template = match self.template(row)? {
            Some(template) if !as_call && !template::is_body(&template) => template,
            _ => {
                let params = template::OPERANDS[..operands.len()].join(", $");
                format!("{}(${params})", self.helper(row)?)
            }
        };
        Ok(template::with_operands(&template, operands))
    }

    /// An expression that builds a `prim` from its words, through a call so that it is not folded.
    pub fn decode(&mut self, prim: Prim, words: &[String]) -> Result<String> {
        let bits = match words {
            [low, high] => self.target.join_words(low, high),
            _ => words.concat(),
        };
        let prim = prim.widened();
        let (row, operands) = match prim {
            Prim::F32 | Prim::F64 => (ops::find("from_bits", prim, None), vec![bits]),
            Prim::Bool => (ops::find("ne", Prim::U32, None), vec![bits, "0u".into()]),
            _ => (ops::find("as", prim.unsigned(), Some(prim)), vec![bits]),
        };
        row.map_or(Ok(String::new()), |row| self.apply(row, &operands, true))
    }

    /// The row's template for this target, after declaring the helpers that it calls.
    fn template(&mut self, row: Instance) -> Result<Option<String>> {
        let Some(template) = self.target.template(row.op) else { return Ok(None) };
        let template = row.specialize(template, |prim| self.target.prim(prim));
        for called in template::calls(&template).filter_map(|(name, on)| ops::find(name, on, None))
        {
            self.helper(called)?;
        }
        Ok(Some(template))
    }

    /// Declares `row` as a function, and returns its name.
    fn helper(&mut self, row: Instance) -> Result<String> {
        let name = format!("kw_{}", row.symbol());
        let key = (self.target.name(), name.clone());
        let items = match HELPERS.with_borrow(|known| known.get(&key).cloned()) {
            Some(items) => items,
            None => {
                let items = Support::new(self.target).write_helper(row, &name)?;
                HELPERS.with_borrow_mut(|known| known.insert(key, items.clone()));
                items
            }
        };
        items.into_iter().for_each(|item| self.add(item));
        Ok(name)
    }

    fn write_helper(mut self, row: Instance, name: &str) -> Result<Vec<String>> {
        let target = self.target;
        let Some(template) = self.template(row)? else {
            let shader = shader::print(&super::definition(row)?, target)?;
            return Ok([shader.support, vec![shader.text.replace("$self$", name)]].concat());
        };
        let params = template::OPERANDS.iter().zip(row.operands());
        let params: Vec<_> =
            params.map(|(name, ty)| target.param(name, target.prim(ty), false)).collect();
        let header = target.header(name, &params, Some(target.prim(row.results()[0])));
        let mut body = template::with_operands(&template, &template::OPERANDS);
        if !template::is_body(&body) {
            body = format!("return {};", template::strip_parens(&body));
        }
        let lines: String = body.lines().map(|line| format!("    {}\n", line.trim())).collect();
        self.items.push(format!("{header} {{\n{lines}}}\n"));
        Ok(self.items)
    }
}
