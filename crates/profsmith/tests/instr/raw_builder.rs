//! Assembles raw profiles of any version, width and byte order, as a program's runtime would.

// Both test programs use their own part of this module.
#![allow(dead_code)]

use profsmith_core::names::guid;

pub const IR: u64 = 1 << 56;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub name: String,
    pub hash: u64,
    pub counts: Vec<u64>,
    pub uniform: Vec<u64>,
    /// The function's address before loading, or 0.
    pub address: u64,
    /// For each call site, the targets' addresses before loading, with their counts.
    pub calls: Vec<Vec<(u64, u64)>>,
}

impl Record {
    pub fn new(name: &str, hash: u64, counts: &[u64]) -> Self {
        Self { name: name.into(), hash, counts: counts.to_vec(), ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Raw {
    pub version: u64,
    pub flags: u64,
    pub pointer_size: usize,
    pub big_endian: bool,
    pub load_address: u64,
    /// Bytes before the first counter, as on Windows.
    pub counter_skew: usize,
    pub records: Vec<Record>,
}

struct Bytes {
    bytes: Vec<u8>,
    big_endian: bool,
}

impl Bytes {
    fn push(&mut self, value: u64, size: usize) {
        let start = self.bytes.len();
        self.bytes.extend(&value.to_le_bytes()[..size]);
        if self.big_endian {
            self.bytes[start..].reverse();
        }
    }

    fn pad(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }
}

const COUNTERS_AT: u64 = 0x1000;
const UNIFORM_AT: u64 = 0x40_0000;
const RECORDS_AT: u64 = 0x80_0000;

impl Raw {
    pub fn new(records: Vec<Record>) -> Self {
        Self {
            version: 10,
            flags: IR,
            pointer_size: 8,
            big_endian: false,
            load_address: 0x1000_0000,
            counter_skew: 0,
            records,
        }
    }

    /// Every version in both widths and byte orders.
    pub fn in_every_shape(&self) -> Vec<Self> {
        let shapes = [(4, false), (4, true), (8, false), (8, true)];
        let of_version = |version| {
            shapes.map(|(pointer_size, big_endian)| Self {
                version,
                pointer_size,
                big_endian,
                ..self.clone()
            })
        };
        [5, 7, 8, 9, 10, 11].into_iter().flat_map(of_version).collect()
    }

    fn section(&self) -> Bytes {
        Bytes { bytes: Vec::new(), big_endian: self.big_endian }
    }

    /// What a record at `position` of its section holds to point at `address`.
    fn pointer(&self, address: u64, position: usize) -> u64 {
        match self.version {
            ..8 => self.load_address + address,
            _ => address.wrapping_sub(RECORDS_AT + position as u64),
        }
    }

    fn push_record(&self, out: &mut Bytes, record: &Record, counters: u64, uniform: u64) {
        let (position, width) = (out.bytes.len(), self.pointer_size);
        out.push(guid(record.name.as_bytes()), 8);
        out.push(record.hash, 8);
        out.push(self.pointer(COUNTERS_AT + counters, position), width);
        if self.version >= 11 {
            out.push(self.pointer(UNIFORM_AT + uniform, position), width);
        }
        if self.version >= 9 {
            out.push(0, width);
        }
        out.push(if record.address == 0 { 0 } else { self.load_address + record.address }, width);
        out.push(self.load_address, width);
        out.push(record.counts.len() as u64, 4);
        out.push(record.calls.len() as u64, 2);
        out.push(0, 2);
        match self.version {
            9 => out.push(0, 4),
            10.. => out.push(0, 8),
            _ => {}
        }
        out.pad();
    }

    fn push_values(&self, out: &mut Bytes, sites: &[Vec<(u64, u64)>]) {
        let size = 16 + sites.len().next_multiple_of(8) + 16 * sites.concat().len();
        [size, 1, 0, sites.len()].into_iter().for_each(|field| out.push(field as u64, 4));
        sites.iter().for_each(|site| out.push(site.len() as u64, 1));
        out.pad();
        for (address, count) in sites.concat() {
            out.push(self.load_address + address, 8);
            out.push(count, 8);
        }
    }

    fn names(&self) -> Vec<u8> {
        let block =
            |record: &Record| [&[record.name.len() as u8, 0], record.name.as_bytes()].concat();
        self.records.iter().flat_map(block).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let [mut file, mut records, mut counters, mut uniform, mut values] =
            [(); 5].map(|()| self.section());
        counters.bytes.resize(self.counter_skew, 0);
        for record in &self.records {
            self.push_record(
                &mut records,
                record,
                counters.bytes.len() as u64,
                uniform.bytes.len() as u64,
            );
            record.counts.iter().for_each(|&count| counters.push(count, 8));
            record.uniform.iter().for_each(|&count| uniform.push(count, 8));
            if !record.calls.is_empty() {
                self.push_values(&mut values, &record.calls);
            }
        }
        counters.pad();
        let names = self.names();
        let delta = |address| self.pointer(address, 0) & u64::MAX >> (64 - 8 * self.pointer_size);
        let words = |section: &Bytes| section.bytes.len() as u64 / 8;
        let header = [
            (0, if self.pointer_size == 8 { 0xff6c_7072_6f66_7281 } else { 0xff6c_7072_6f66_5281 }),
            (0, self.version | self.flags),
            (7, 0),
            (0, self.records.len() as u64),
            (0, 0),
            (0, words(&counters)),
            (0, 0),
            (9, 0),
            (9, 0),
            (11, words(&uniform)),
            (11, 0),
            (11, delta(UNIFORM_AT)),
            (0, names.len() as u64),
            (0, delta(COUNTERS_AT)),
            (9, 0),
            (0, self.load_address),
            (10, 0),
            (10, 0),
            (0, if self.version >= 10 { 2 } else { 1 }),
        ];
        for (_, word) in header.into_iter().filter(|&(since, _)| self.version >= since) {
            file.push(word, 8);
        }
        file.bytes.extend([records.bytes, counters.bytes, uniform.bytes, names].concat());
        file.pad();
        file.bytes.extend(values.bytes);
        file.bytes
    }
}

/// A program in which `main` calls `callee` and one function without a record.
pub fn small_program() -> Raw {
    let calls = vec![vec![(0x20, 5), (0x999, 2)], vec![]];
    Raw::new(vec![
        Record { calls, ..Record::new("main", 7, &[1, 40, 0]) },
        Record { address: 0x20, ..Record::new("callee", 9, &[5]) },
    ])
}
