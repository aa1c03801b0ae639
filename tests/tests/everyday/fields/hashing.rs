//! Hashes, checksums and placement for fixed-size keys.

use kernwise::kernel;

const CRC32_TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut i = 0;
    while i < table.len() {
        let mut crc = i as u32;
        let mut bit = 0;
        while bit < 8 {
            crc = if crc & 1 == 1 { (crc >> 1) ^ 0xedb8_8320 } else { crc >> 1 };
            bit += 1;
        }
        table[i] = crc;
        i += 1;
    }
    table
};

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Protocol {
    Icmp = 1,
    Tcp = 6,
    Udp = 17,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    pub hosts: (u32, u32),
    pub ports: (u16, u16),
    pub protocol: Protocol,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Fnv1a(u32);

#[kernel]
impl Fnv1a {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;

    fn new() -> Self {
        Self(Self::OFFSET_BASIS)
    }

    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u32::from(byte)).wrapping_mul(Self::PRIME);
        }
    }
}

#[kernel]
fn avalanche(mut h: u32) -> u32 {
    h = (h ^ (h >> 16)).wrapping_mul(0x85eb_ca6b);
    h = (h ^ (h >> 13)).wrapping_mul(0xc2b2_ae35);
    h ^ (h >> 16)
}

#[kernel]
pub fn crc32_block(block: &[u8; 8]) -> u32 {
    !block
        .iter()
        .fold(u32::MAX, |crc, &byte| CRC32_TABLE[usize::from(crc as u8 ^ byte)] ^ (crc >> 8))
}

#[kernel]
pub fn murmur3_key(key: [u8; 12], seed: u32) -> u32 {
    let mut h = seed;
    for chunk in key.chunks_exact(4) {
        let k = u32::from_le_bytes(chunk.try_into().unwrap());
        h ^= k.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        h = h.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    avalanche(h ^ key.len() as u32)
}

/// Both directions of a flow get the same hash.
#[kernel]
pub fn flow_hash(flow: &Flow) -> u32 {
    let mut near = (flow.hosts.0, flow.ports.0);
    let mut far = (flow.hosts.1, flow.ports.1);
    if near > far {
        std::mem::swap(&mut near, &mut far);
    }

    let mut hasher = Fnv1a::new();
    for (host, port) in [near, far] {
        hasher.write(&host.to_be_bytes());
        if matches!(flow.protocol, Protocol::Tcp | Protocol::Udp) {
            hasher.write(&port.to_be_bytes());
        }
    }
    hasher.write(&[flow.protocol as u8]);
    hasher.0
}

/// Adds `key` to a 256-bit Bloom filter and returns whether it may have been there already.
#[kernel]
pub fn bloom_insert(filter: &mut [u64; 4], key: u64, probes: u32) -> bool {
    let h1 = avalanche(key as u32 ^ avalanche((key >> 32) as u32));
    let h2 = avalanche(h1) | 1;
    let mut present = true;
    for i in 0..probes {
        let bit = h1.wrapping_add(i.wrapping_mul(h2)) as usize % (filter.len() * 64);
        let word = &mut filter[bit / 64];
        let mask = 1 << (bit % 64);
        present &= *word & mask != 0;
        *word |= mask;
    }
    present
}

#[test]
fn launches_agree_with_calls() {
    agrees!(crc32_block(&block), [*b"12345678", [0; 8], [0xde, 0xad, 0xbe, 0xef, 1, 2, 3, 4],]);
    agrees!(
        murmur3_key(key, seed),
        [
            (*b"hello, world", 0),
            ([0; 12], 42),
            ([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 255], 0x9747_b28c),
        ]
    );
    agrees!(
        flow_hash(&flow),
        [
            Flow {
                hosts: (0xc000_0201, 0xc633_6407),
                ports: (51_234, 443),
                protocol: Protocol::Tcp
            },
            Flow {
                hosts: (0xcb00_7135, 0xc000_0201),
                ports: (53, 40_000),
                protocol: Protocol::Udp
            },
            Flow { hosts: (0xc000_0201, 0xc000_0202), ports: (0, 0), protocol: Protocol::Icmp },
        ]
    );
    agrees!(wide bloom_insert(&mut filter, key, probes), [
        ([0; 4], 12_345, 3),
        ([u64::MAX; 4], 0xdead_beef_cafe_f00d, 4),
        ([0xff00, 0x1234_5678_9abc, 0, 1 << 63], 9_876_543_210, 7),
    ]);
}
