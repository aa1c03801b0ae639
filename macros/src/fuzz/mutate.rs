//! Makes awkward programs out of valid ones. Tokens are kept flat, so that depth costs no stack.

use std::ops::Range;

use fastrand::Rng;
use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

use super::expansion::ATTRIBUTE;
use crate::ir::ops;

/// A token may be replaced by another of its family.
const FAMILIES: [&str; 5] = [
    "+ - * / % & | ^ << >> && || == != < <= > >= = .. ..=",
    "= += -= *= /= %= &= |= ^= <<= >>=",
    "f32 f64 u32 i32 u64 i64 usize bool u8 f16 _ () ! (f32,) [u32;1] [_;3] &f32 Self F Point",
    "break continue return",
    "iter iter_mut rev enumerate copied len clone into to_f32",
];
const LITERALS: &str = r#"0 1 -1 2 31 32 33 64 65 255 256 257 2147483648 -2147483648 4294967296
    99999999999 18446744073709551615 170141183460469231731687303715884105727 0xffffffff 0b1f32
    999999999999999999999999999999999999999999 1u32 1i32 1usize 1u8 1f32 1.5u32 1x 0.0 -0.0 1.5 1e39
    1e-45 1e999 1f64 true false 'a' b'a' "*/$" ")".len() "(".len() f32::NAN N TABLE"#;
const NAMES: &str = "_ self Self crate super r#fn r#loop r#x é 变量 __ __v0 kw_x fn_x main vec2 \
    array line resume x::y ::x X Mode::Fast <f32>::MAX <Point>::x return break continue () [] {}";

/// Templates that wrap a token tree, at `$`, any number of times.
pub const WRAPPERS: &str = "($)  ($,)  ($,).0  ($, 1)  [$]  [$][0]  [$; 1]  [$; 2]  [$; 256]  {$}  -$  !$  \
    *&$  &$  &mut $  *&mut $  $ + 1  1.0 * $  $ / 0  $ << 40  $ && true  $ == 0  $ as u32  $ as _  $.0  \
    $[0]  $()  $?  $.abs()  $.rev()  $.step_by(2)  $.enumerate()  $.into()  $ | _  x @ $  (x | x @ $)  \
    return $  break $  loop { break $ }  'a: { $ }  if true { $ } else { return }  \
    if false { loop {} } else { $ }  match 0 { 0 => loop {}, _ => $ }  \
    match (0, 0) { (z, 0) | (_, z) => $ }  { let z = $; z }  { let z; z = $; z }  lerp($, 1.0)  \
    |a, b| $  A<u32, $>  A::<u32, $>  fn() -> $  *const $  &'a $  \
    for x in $ {}  for X {} in $ {}  -#[a] $  yield $  \
    become $  {} = $  a::$  { use a::$; }";
/// Templates that are inserted between statements any number of times, with a name for `$`.
const STATEMENTS: &str = "let $ = ($,);  let $ = ($, $);  let $ = [$];  let $ = [$; 16];  let $;  \
    let $: [_; 99999999999];  let $: ([_; 200], [_; 200]);  let mut $ = $;  let $ = &mut $;  \
    let _ = $ == $;  let z; let y = [z; 200]; z = $; let $ = y;  let z; $ = (z, z); let mut $ = z;  \
    let z; $ = [z]; let mut $ = z;  let $ = return;  let $ = loop {};  let $ = ();  $ = $;  $[0] = $[1];  \
    let z; if false { z = (return, $); }  for z in (0..2).rev() { $ = z; }  \
    const $: u32 = 1;  return;  break;  continue;  'a: { continue 'a; }  if true { return $; }";
const REPEATS: [usize; 12] = [2, 3, 8, 13, 20, 29, 45, 59, 70, 140, 290, 3000];
/// Limits repeated text: mere length is slow to compile, and finds nothing new.
const MAX_REPEAT_BYTES: usize = 20_000;

type Tokens = Vec<String>;

/// For each program, the tokens of each item.
pub struct Corpus(Vec<Vec<Tokens>>);

impl Corpus {
    pub fn new(programs: &[&str]) -> Self {
        let items = |program: &&str| {
            program.split(ATTRIBUTE).skip(1).map(|item| flatten(item.parse().unwrap())).collect()
        };
        Self(programs.iter().map(items).collect())
    }

    pub fn mutant(&self, seed: u64) -> String {
        let rng = &mut Rng::with_seed(seed);
        let mut items = pick(rng, &self.0).clone();
        for _ in 0..*pick(rng, &[1, 1, 1, 2, 2, 3, 5]) {
            let (at, donor) = (rng.usize(..items.len()), pick(rng, &self.0));
            let donor = pick(rng, donor);
            mutate(rng, &mut items[at], donor);
        }
        items.iter().map(|item| format!("{ATTRIBUTE} {} ", item.join(" "))).collect()
    }
}

fn flatten(stream: TokenStream) -> Tokens {
    let (mut tokens, mut joins) = (Tokens::new(), false);
    for tree in stream {
        match &tree {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Brace => ("{", "}"),
                    Delimiter::Bracket => ("[", "]"),
                    _ => ("(", ")"),
                };
                tokens.extend(
                    [vec![open.into()], flatten(group.stream()), vec![close.into()]].concat(),
                );
            }
            _ if joins => *tokens.last_mut().unwrap() += &tree.to_string(),
            _ => tokens.push(tree.to_string()),
        }
        joins = matches!(tree, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
    }
    tokens
}

fn mutate(rng: &mut Rng, item: &mut Tokens, donor: &Tokens) {
    let kind = *pick(rng, &[operand, statement, statement, tree]);
    let (place, text) = match rng.u32(..16) {
        0 => (kind(rng, item), String::new()),
        1 => {
            let place = kind(rng, item);
            let text = item[place.clone()].join(" ") + " ";
            (place, text.repeat(repeats(rng, item).min(MAX_REPEAT_BYTES / text.len()) + 1))
        }
        2 => {
            let (a, b) = (kind(rng, item), kind(rng, item));
            if a.end <= b.start {
                item[a.start..b.end].rotate_left(a.len());
                item[a.start..b.end - a.len()].rotate_right(b.len());
            }
            return;
        }
        3 => (kind(rng, item), donor[kind(rng, donor)].join(" ")),
        4 | 5 => (kind(rng, item), item[kind(rng, item)].join(" ")),
        6 => (operand(rng, item), word(rng, NAMES).into()),
        7 => (operand(rng, item), word(rng, LITERALS).into()),
        8 => (find(rng, item, |at| is_number(&item[at])), word(rng, LITERALS).into()),
        9 | 10 => {
            let family = *pick(rng, &FAMILIES);
            let place = find(rng, item, |at| family.split(' ').any(|it| it == item[at]));
            (place, word(rng, family).into())
        }
        11 => {
            let methods: Vec<_> = ops::all().filter(|op| op.is_method).collect();
            let (place, method) = (operand(rng, item), pick(rng, &methods));
            let args = (1..method.types.operands.len()).map(|_| item[operand(rng, item)].join(" "));
            let args = args.collect::<Vec<_>>().join(", ");
            (place.clone(), format!("{}.{}({args})", item[place].join(" "), method.name))
        }
        12 | 13 => {
            let (place, times) = (operand(rng, item), repeats(rng, item));
            let (before, after) = template(rng, WRAPPERS).split_once('$').unwrap();
            let inner = item[place.clone()].join(" ");
            (place, nest(before, &inner, after, times))
        }
        _ => {
            let (at, name) = (statement(rng, item).start, find(rng, item, |at| is_name(&item[at])));
            let line = template(rng, STATEMENTS).replace('$', &item[name].join(" "));
            (at..at, line.repeat(repeats(rng, item)))
        }
    };
    item.splice(place, [text]);
}

pub fn nest(before: &str, inner: &str, after: &str, times: usize) -> String {
    format!("{}{inner}{}", before.repeat(times), after.repeat(times))
}

/// How often to repeat a mutation: mostly once, and always once in an item that is already large.
fn repeats(rng: &mut Rng, item: &Tokens) -> usize {
    let is_large = item.iter().map(String::len).sum::<usize>() > 1000;
    if is_large || rng.u32(..4) > 0 { 1 } else { *pick(rng, &REPEATS) }
}

fn tree(rng: &mut Rng, item: &Tokens) -> Range<usize> {
    find(rng, item, |at| step(&item[at]) >= 0)
}

/// A tree that is likely to be a whole expression, pattern or type.
fn operand(rng: &mut Rng, item: &Tokens) -> Range<usize> {
    find(rng, item, |at| {
        let before = at.checked_sub(1).map_or("fn", |before| &item[before]);
        let is_group = matches!(&*item[at], "(" | "[") && !is_name(before) && before != "#";
        (is_group || is_name(&item[at]) || is_number(&item[at])) && !matches!(before, "." | "fn")
    })
}

/// The trees from the start of a statement to its `;`, or to the end of its block.
fn statement(rng: &mut Rng, item: &Tokens) -> Range<usize> {
    let follows = |at: usize| at > 0 && matches!(&*item[at - 1], "{" | ";");
    let start = find(rng, item, |at| follows(at) && !is_number(&item[at])).start;
    let mut end = start;
    while end < item.len() && step(&item[end]) >= 0 && (end == start || item[end - 1] != ";") {
        end = end_of_tree(item, end);
    }
    start..end
}

/// A random tree whose start `fits`, or else the empty range at the end.
fn find(rng: &mut Rng, item: &Tokens, fits: impl Fn(usize) -> bool) -> Range<usize> {
    let starts: Vec<_> = (0..item.len()).filter(|&at| fits(at)).collect();
    rng.choice(starts).map_or(item.len()..item.len(), |start| start..end_of_tree(item, start))
}

fn end_of_tree(item: &Tokens, start: usize) -> usize {
    let mut depth = 0;
    let last = item[start..].iter().position(|token| {
        depth += step(token);
        depth <= 0
    });
    start + last.unwrap() + 1
}

/// How a token changes the depth of brackets.
fn step(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[" | "{")) - i32::from(matches!(token, ")" | "]" | "}"))
}

fn is_name(token: &str) -> bool {
    token.chars().all(char::is_alphanumeric) && syn::parse_str::<syn::Ident>(token).is_ok()
}

fn is_number(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_digit())
}

fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

fn word(rng: &mut Rng, list: &'static str) -> &'static str {
    rng.choice(list.split_whitespace().collect::<Vec<_>>()).unwrap()
}

/// Templates are two spaces apart.
fn template(rng: &mut Rng, list: &'static str) -> &'static str {
    rng.choice(list.split("  ").collect::<Vec<_>>()).unwrap()
}
