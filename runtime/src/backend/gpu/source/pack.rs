//! Loading a pack of elements, running the kernel on each, and storing what it writes.

use super::codec::{self, codec, decode, encode};
use super::{Code, Dialect};
use crate::backend::gpu::variant::Stream;
use crate::backend::gpu::{Path, Slot};
use crate::kernel::{Prim, Shape};

/// The word of `data` that holds a word of a lane's element, and the field in that.
fn place(stream: &Stream, lane: usize, word: usize) -> (String, String) {
    let size = stream.format.size();
    let (byte, bits) = (lane * size + word * 4, size.min(4) * 8);
    (format!("data.p{}[{}]", stream.operand, byte / 4), format!("{}u, {bits}u", byte % 4 * 8))
}

impl<D: Dialect> Code<'_, D> {
    /// Defines the type `kw_{name}`, and the functions that load and run one. Results and sinks'
    /// values are combined into a `total` of this type.
    pub(super) fn pack(&mut self, name: &str, width: usize, total: &str) {
        let (mut fields, mut body) = (Vec::new(), Vec::new());
        if self.variant.gait.is_some() {
            fields.push(("offsets".to_owned(), "kw_Offsets".to_owned()));
            body.push("result.offsets = kw_locate0(kw_Offset(at), uniforms);".to_owned());
        }
        for (index, stream) in self.variant.streams().enumerate() {
            let (operand, size, lanes) =
                (stream.operand, stream.format.size(), stream.lanes(width));
            fields.push((format!("p{operand}"), D::words((size * lanes).div_ceil(4))));
            if stream.access.reads() {
                let at = self.position("result", operand);
                body.extend(D::load(&format!("result.p{operand}"), index, &at, size, lanes));
            }
        }
        self.loader(name, &fields, body);

        let mut body = self.variables(&format!("kw_{name}"), width);
        body.push("data = loaded;".into());
        (0..width).for_each(|lane| self.lane(&mut body, lane, width));
        body.extend(
            self.stores(width, |stream| stream.access.writes() && stream.path != Path::Sink),
        );
        self.runner(name, total, body);
    }

    pub(super) fn loader(&mut self, name: &str, fields: &[(String, String)], body: Vec<String>) {
        let ty = format!("kw_{name}");
        self.text += &D::structure(&ty, fields);
        let params = [("row", "kw_Row"), ("at", "kw_Size"), ("uniforms", "kw_Uniforms")];
        self.maker(&format!("kw_load_{name}"), &params, &ty, body);
    }

    pub(super) fn runner(&mut self, name: &str, total: &str, body: Vec<String>) {
        let params = [
            ("row", "kw_Row"),
            ("at", "kw_Size"),
            ("loaded", &format!("kw_{name}")),
            ("uniforms", "kw_Uniforms"),
            ("total", &D::pointer(total)),
        ];
        self.function(&format!("kw_run_{name}"), &params, body);
    }

    /// Where a pack's first element lies in an operand.
    fn position(&self, pack: &str, operand: usize) -> String {
        match self.variant.gait {
            Some(_) => format!("kw_Size({pack}.offsets.p{operand})"),
            None => "at".into(),
        }
    }

    /// Declares the pack `data`, and room for one lane's values.
    pub(super) fn variables(&self, pack: &str, width: usize) -> Vec<String> {
        let variant = self.variant;
        let operands = variant.streams().map(|stream| stream.operand).chain(variant.unused());
        let values =
            operands.map(|at| D::variable(&format!("p{at}"), D::type_name(variant.role(at).1)));
        let paired = variant.streams().filter(|stream| stream.is_stored_in_pairs(width));
        let evens =
            paired.map(|it| D::variable(&format!("even{}", it.operand), D::type_name(&Shape::F32)));
        [D::variable("data", pack)].into_iter().chain(values).chain(evens).collect()
    }

    pub(super) fn stores(&self, width: usize, wanted: impl Fn(&Stream) -> bool) -> Vec<String> {
        let streams = self.variant.streams().enumerate().filter(|(_, stream)| wanted(stream));
        let stores = streams.flat_map(|(index, Stream { operand, format, .. })| {
            let at = self.position("data", operand);
            D::store(&format!("data.p{operand}"), index, &at, format.size(), width)
        });
        stores.collect()
    }

    /// Runs the kernel on one element of `data`.
    fn lane(&self, body: &mut Vec<String>, lane: usize, width: usize) {
        let variant = self.variant;
        for stream in variant.streams().filter(|stream| stream.access.reads()) {
            let (variable, shape) =
                (format!("p{}", stream.operand), variant.role(stream.operand).1);
            body.extend(decode(&variable, shape, Some(stream.format), |word| {
                let (word, field) = place(&stream, lane % stream.lanes(width), word);
                format!("kw_bits({word}, {field})")
            }));
        }
        for operand in variant.unused() {
            body.extend(decode(&format!("p{operand}"), variant.role(operand).1, None, |_| {
                "0u".into()
            }));
        }

        let (call, params) = (self.call(lane), variant.def().params.len());
        body.push(match &variant.combiner {
            Some(_) => format!("*total = kw_combine(*total, {call});"),
            None if variant.slots.len() > params => format!("p{params} = {call};"),
            None => format!("{call};"),
        });

        let fold = variant.gait.as_ref().and_then(|gait| gait.combiner.as_ref());
        for stream in variant.streams().filter(|stream| stream.access.writes()) {
            let (value, shape) = (format!("p{}", stream.operand), variant.role(stream.operand).1);
            let sum = format!("(*total).{value}_{lane}");
            body.extend(match fold.filter(|_| stream.path == Path::Sink) {
                Some(combiner) => {
                    codec::combine(combiner, self.combiner, shape, [&sum, &sum, &value])
                }
                None => self.put(&stream, lane, width),
            });
        }
    }

    fn call(&self, lane: usize) -> String {
        if self.variant.merges {
            return "p0".into();
        }
        let params = self.variant.slots.iter().zip(self.variant.def().params).enumerate();
        let args = params.map(|(operand, (slot, param))| match slot {
            Slot::Stream(_) | Slot::Unused if param.access.writes() => format!("&p{operand}"),
            Slot::Stream(_) | Slot::Unused => format!("p{operand}"),
            Slot::Index => {
                let (bits, at) = (32 * param.shape.words(), self.position("data", operand));
                format!("kw_index{bits}(row, {at} + {lane}u)")
            }
            _ => format!("uniforms.p{operand}"),
        });
        format!("{}({})", self.kernel, Vec::from_iter(args).join(", "))
    }

    /// Puts a stream's value into one lane of `data`. The lanes must come in order.
    pub(super) fn put(&self, stream: &Stream, lane: usize, width: usize) -> Vec<String> {
        let (variable, shape) =
            (format!("p{}", stream.operand), self.variant.role(stream.operand).1);
        if !stream.is_stored_in_pairs(width) {
            return encode(&variable, shape, Some(stream.format), |word, bits| {
                let (word, field) = place(stream, lane, word);
                format!("{word} = kw_with_bits({word}, {bits}, {field});")
            });
        }
        let (even, codec) =
            (format!("even{}", stream.operand), codec(Prim::F32, Some(stream.format)));
        vec![match lane % 2 {
            0 => format!("{even} = {variable};"),
            _ => {
                format!("{} = kw_encode_two_{codec}({even}, {variable});", place(stream, lane, 0).0)
            }
        }]
    }
}
