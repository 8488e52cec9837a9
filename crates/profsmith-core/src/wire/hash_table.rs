//! LLVM's on-disk chained hash table.
//!
//! The payload holds the buckets one after another: a `u16` item count, then for each item its
//! hash, key length, data length, key and data. The table proper follows at a multiple of 8: the
//! numbers of buckets and of items, and each bucket's file offset, or 0 if it is empty.

use std::io::{self, Write};

use rayon::prelude::*;

use super::{Reader, push_words, write_in_order};
use crate::Result;

/// Whether items state the length of their key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyLength {
    Stored,
    /// Every key has this many bytes, and items do not repeat it.
    Constant(u64),
}

/// One item, with its data still encoded.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub offset: usize,
    pub hash: u64,
    pub key: &'a [u8],
    pub data: Reader<'a>,
}

/// A table in a file. Opening it reads no items.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    payload: Reader<'a>,
    bucket_offsets: &'a [[u8; 8]],
    items: usize,
    key_length: KeyLength,
}

/// The hash and the data length.
const MIN_ITEM_SIZE: usize = 16;

impl<'a> Table<'a> {
    /// Opens the table at `table_offset`, whose first bucket is where `payload` stands.
    pub fn open(mut payload: Reader<'a>, table_offset: u64, key_length: KeyLength) -> Result<Self> {
        let mut table = payload.at(table_offset, "hash table")?;
        let start = table;
        let payload = payload.section((table.offset() - payload.offset()) as u64, "hash table")?;
        let buckets = table.u64("hash table's bucket count")?;
        let items = table.u64("hash table's item count")?;
        if !buckets.is_power_of_two() {
            return Err(
                start.malformed(format!("hash table: {buckets} buckets is no power of two"))
            );
        }
        let items = payload.fitting(items, MIN_ITEM_SIZE, "hash table items")?;
        let bucket_offsets = table.items(buckets, 8, "hash table buckets")?.as_chunks().0;
        Ok(Self { payload, bucket_offsets, items, key_length })
    }

    #[inline(always)]
    fn read_item(&self, reader: &mut Reader<'a>) -> Result<Item<'a>> {
        let offset = reader.offset();
        let hash = reader.u64("item hash")?;
        let key_length = match self.key_length {
            KeyLength::Stored => reader.u64("item key length")?,
            KeyLength::Constant(length) => length,
        };
        let data_length = reader.u64("item data length")?;
        let key = reader.bytes(key_length, "item key")?;
        Ok(Item { offset, hash, key, data: reader.section(data_length, "item data")? })
    }

    fn bucket_offset(&self, hash: u64) -> u64 {
        u64::from_le_bytes(self.bucket_offsets[hash as usize & (self.bucket_offsets.len() - 1)])
    }

    /// The item with this hash and key.
    pub fn find(&self, hash: u64, key: &[u8]) -> Result<Option<Item<'a>>> {
        let offset = self.bucket_offset(hash);
        if offset == 0 {
            return Ok(None);
        }
        let mut bucket = self.payload.at(offset, "bucket")?;
        for _ in 0..bucket.u16("bucket size")? {
            let item = self.read_item(&mut bucket)?;
            if item.hash == hash && item.key == key {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    /// Every item in file order.
    pub fn items(&self) -> Result<Vec<Item<'a>>> {
        self.decode_all(|item, items| {
            items.push(item);
            Ok(())
        })
    }

    /// What `decode` makes of every item, in file order. A large table is split among threads.
    pub fn decode_all<T: Send>(
        &self,
        decode: impl Fn(Item<'a>, &mut Vec<T>) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        const BUCKETS_PER_PIECE: usize = 4096;
        let decode_piece = |(index, offsets): (usize, &[[u8; 8]])| {
            let mut decoded = Vec::with_capacity(offsets.len().min(self.items));
            let first = index * BUCKETS_PER_PIECE;
            let walk = self.walk(first..first + offsets.len(), |item| decode(item, &mut decoded));
            walk.map(|items| (items, decoded))
        };
        let pieces: Vec<_> = match self.bucket_offsets.len() {
            ..=BUCKETS_PER_PIECE => vec![decode_piece((0, self.bucket_offsets))],
            _ => self
                .bucket_offsets
                .par_chunks(BUCKETS_PER_PIECE)
                .enumerate()
                .map(decode_piece)
                .collect(),
        };
        let (mut all, mut found) = (Vec::with_capacity(self.items), 0);
        for piece in pieces {
            let (items, mut decoded) = piece?;
            found += items;
            all.append(&mut decoded);
        }
        self.check_count(found).map(|()| all)
    }

    /// Visits every item in file order, on this thread.
    pub fn visit_all(&self, visit: impl FnMut(Item<'a>) -> Result<()>) -> Result<()> {
        self.check_count(self.walk(0..self.bucket_offsets.len(), visit)?)
    }

    fn check_count(&self, found: usize) -> Result<()> {
        if found != self.items {
            let cause = format!("the hash table states {} items, but has {found}", self.items);
            return Err(self.payload.malformed(cause));
        }
        Ok(())
    }

    /// Visits and counts the items of some buckets. Each must be where a lookup would find it, and
    /// each bucket must end before the next, so that no byte is read twice.
    fn walk(
        &self,
        buckets: std::ops::Range<usize>,
        mut visit: impl FnMut(Item<'a>) -> Result<()>,
    ) -> Result<usize> {
        let offsets = self.bucket_offsets.iter().map(|&offset| u64::from_le_bytes(offset));
        let filled = |range: std::ops::Range<usize>| {
            offsets.clone().enumerate().take(range.end).skip(range.start).filter(|&(_, at)| at != 0)
        };
        let (mut items, mut end) = (0, None::<Reader<'a>>);
        let follows = |end: Option<Reader<'_>>, offset| match end {
            Some(end) if end.offset() as u64 != offset => {
                Err(end.malformed("the next bucket does not start where this one ends"))
            }
            _ => Ok(()),
        };
        for (bucket, offset) in filled(buckets.clone()) {
            follows(end, offset)?;
            let mut reader = self.payload.at(offset, "bucket")?;
            for _ in 0..reader.u16("bucket size")? {
                let (at, item) = (reader, self.read_item(&mut reader)?);
                if item.hash as usize & (self.bucket_offsets.len() - 1) != bucket {
                    return Err(at.malformed("this item is in the wrong bucket"));
                }
                visit(item)?;
                items += 1;
            }
            end = Some(reader);
        }
        if end.is_some()
            && let Some((_, next)) = filled(buckets.end..usize::MAX).next()
        {
            follows(end, next)?;
        }
        Ok(items)
    }
}

/// What a table needs to know of an item to write it.
pub trait Encode: Sync {
    fn hash(&self) -> u64;
    fn key_length(&self) -> usize;
    fn data_length(&self) -> usize;
    /// Appends the key, then the data.
    fn encode(&self, out: &mut Vec<u8>);
}

/// A table laid out for a place in a file, so that offsets are known before a byte is written.
pub struct TableWriter<'a, T> {
    /// The items in file order. A bucket's first has the bucket's size, the others 0.
    order: Vec<(u16, &'a T)>,
    bucket_offsets: Vec<u64>,
    payload_end: u64,
    key_length: KeyLength,
}

impl<'a, T: Encode> TableWriter<'a, T> {
    /// Lays out `items` from the file offset `start`, as LLVM would on inserting them in order.
    pub fn new(items: &'a [T], key_length: KeyLength, start: u64) -> io::Result<Self> {
        let fixed_size = MIN_ITEM_SIZE + if key_length == KeyLength::Stored { 8 } else { 0 };
        let sizes: Vec<_> =
            items.iter().map(|item| fixed_size + item.key_length() + item.data_length()).collect();
        let chains = Chains::build(items.iter().map(T::hash).collect());
        let mut order = Vec::with_capacity(items.len());
        let mut bucket_offsets = vec![0; chains.heads.len()];
        let mut offset = start;
        for (bucket, bucket_offset) in bucket_offsets.iter_mut().enumerate() {
            let first = order.len();
            let mut size = 2;
            for index in chains.bucket(bucket) {
                order.push((0, &items[index]));
                size += sizes[index] as u64;
            }
            if order.len() > first {
                order[first].0 = u16::try_from(order.len() - first)
                    .map_err(|_| io::Error::other("too many names share one hash bucket"))?;
                *bucket_offset = offset;
                offset += size;
            }
        }
        Ok(Self { order, bucket_offsets, payload_end: offset, key_length })
    }

    /// The file offset that a reader opens the table with.
    pub fn table_offset(&self) -> u64 {
        self.payload_end.next_multiple_of(8)
    }

    /// The file offset just past the table.
    pub fn end(&self) -> u64 {
        self.table_offset() + 8 * (2 + self.bucket_offsets.len() as u64)
    }

    /// Writes the payload, then the table.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write_in_order(out, &self.order, |out, &(bucket_size, item)| {
            if bucket_size != 0 {
                out.extend_from_slice(&bucket_size.to_le_bytes());
            }
            push_words(out, [item.hash()]);
            if self.key_length == KeyLength::Stored {
                push_words(out, [item.key_length() as u64]);
            }
            push_words(out, [item.data_length() as u64]);
            item.encode(out);
        })?;
        let mut table = vec![0; (self.table_offset() - self.payload_end) as usize];
        push_words(&mut table, [self.bucket_offsets.len() as u64, self.order.len() as u64]);
        push_words(&mut table, self.bucket_offsets.iter().copied());
        out.write_all(&table)
    }
}

/// Linked lists of item indexes. The order within a bucket reaches the file, and depends on how
/// LLVM's table grew, so the growth is replayed.
struct Chains {
    hashes: Vec<u64>,
    heads: Vec<usize>,
    next: Vec<usize>,
}

const END: usize = usize::MAX;

impl Chains {
    fn build(hashes: Vec<u64>) -> Self {
        let count = hashes.len();
        let mut chains = Self { hashes, heads: vec![END; 64], next: vec![END; count] };
        for index in 0..count {
            if 4 * (index + 1) >= 3 * chains.heads.len() {
                chains.resize(2 * chains.heads.len());
            }
            chains.link(index);
        }
        let buckets = if count <= 2 { 1 } else { (count * 4 / 3 + 1).next_power_of_two() };
        if buckets != chains.heads.len() {
            chains.resize(buckets);
        }
        chains
    }

    fn link(&mut self, index: usize) {
        let bucket = self.hashes[index] as usize & (self.heads.len() - 1);
        self.next[index] = std::mem::replace(&mut self.heads[bucket], index);
    }

    fn resize(&mut self, buckets: usize) {
        for mut index in std::mem::replace(&mut self.heads, vec![END; buckets]) {
            while index != END {
                let next = self.next[index];
                self.link(index);
                index = next;
            }
        }
    }

    fn bucket(&self, bucket: usize) -> impl Iterator<Item = usize> {
        let linked = |index: usize| (index != END).then_some(index);
        std::iter::successors(linked(self.heads[bucket]), move |&index| linked(self.next[index]))
    }
}
