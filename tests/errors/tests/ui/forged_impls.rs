use kernwise::__private::{Def, Kernel};

#[derive(Clone, Copy)]
struct Forged;

impl Kernel<()> for Forged {
    const DEF: &'static Def = &Def::REFUSED;
}

impl kernwise::Value for Forged {
    const WORDS: usize = 0;

    fn load(_: &[u32], _: usize, _: usize) -> Self {
        Self
    }

    fn store(self, _: &mut [u32], _: usize, _: usize) {}
}

fn main() {}
