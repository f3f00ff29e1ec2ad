//! Splits the read of a part into ranges of its object, to fetch only those or to share them out.

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::blocks::{ChunkFraming, Transfer};
use super::read::POINTER_HEAD;
use super::{Pipeline, Scratch, with_scratch};
use crate::codec::Claim;
use crate::codec::blosc::{Frame, HEADER_LEN};
use crate::codec::chain::Form;
use crate::codec::reader::Reader;
use crate::codec::scratch::reserve;
use crate::codec::walk::{ALL, Walk};
use crate::error::{Result, refuse_lfs_pointer};
use crate::selection::ChunkSelection;
use crate::store::ReadAt;

/// In an estimate, bytes between wanted ones count as wanted up to this many.
const LIKELY_GAP: usize = 64 << 10;
/// A head this long costs no more than a shorter one, and holds the table of nearly every frame.
const MIN_HEAD: u64 = 4 << 10;
/// A raw chunk is cut into more fragments than this only once its object has shown its size.
const MAX_UNSEEN: usize = 1 << 12;
/// The specification of Git LFS keeps pointers shorter than this.
const MAX_POINTER: u64 = 1024;

/// How a part's object can be fetched, as far as the metadata tells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Whole,
    Ranged {
        /// The leading bytes that [`Pipeline::fragments`] is likely to need.
        head_len: u64,
        /// The share of the object that is likely to be needed.
        share: f64,
    },
}

#[derive(Debug)]
pub(crate) enum Fragments {
    Ready(Vec<Fragment>),
    /// Ask again with this many leading bytes.
    NeedHead(u64),
    /// The object cannot be read in part.
    Whole,
}

/// A piece of a part that can be read by itself.
#[derive(Clone, Debug)]
pub(crate) struct Fragment {
    /// The range of the object that it needs.
    pub bytes: Range<u64>,
    windows: SmallVec<[Range<usize>; 1]>,
    plan: Arc<FragmentPlan>,
}

/// What the fragments of one part share.
#[derive(Debug)]
struct FragmentPlan {
    walk: Walk,
    framing: ChunkFraming,
    item_size: usize,
}

impl Pipeline {
    pub fn access(&self, part: &ChunkSelection) -> Access {
        match (self.form, &self.blosc, self.item_size) {
            (Form::Raw, _, Some(size)) => {
                let walk = self.walk(part);
                let mut stretches = walk.stretches(ALL, LIKELY_GAP / size, usize::MAX);
                let items: usize = stretches.by_ref().take(MAX_UNSEEN).map(|it| it.len()).sum();
                let head_len = if stretches.next().is_some() { MIN_HEAD } else { 0 };
                Access::Ranged { head_len, share: items as f64 / self.chunk_items as f64 }
            }
            (Form::Blosc, Some(writer), Some(size)) if writer.header.blocks() > 1 => {
                let (walk, header) = (self.walk(part), &writer.header);
                let touched = walk.cells(ALL, header.block_len.div_ceil(size)).count();
                // Other writers may have chosen smaller blocks.
                let head_len = (2 * header.head_len()).max(MIN_HEAD);
                Access::Ranged { head_len, share: touched as f64 / header.blocks() as f64 }
            }
            _ => Access::Whole,
        }
    }

    /// Splits the part's share of an object of `size` bytes that starts with `head`. A fragment
    /// bridges up to `gap` unwanted bytes, and has at most `max_len` unless a block or item has more.
    pub fn fragments(
        &self,
        part: &ChunkSelection,
        head: &[u8],
        size: u64,
        gap: u64,
        max_len: u64,
    ) -> Result<Fragments> {
        let (len, lacks) = (self.chunk_bytes(), |len: u64| (head.len() as u64) < len.min(size));
        let or_lfs_pointer = |error| refuse_lfs_pointer(head).err().unwrap_or(error);
        let Some(item_size) = self.item_size else { return Ok(Fragments::Whole) };
        let framing = match self.form {
            Form::CheckedBlosc(_) | Form::Other => return Ok(Fragments::Whole),
            Form::Raw if size == len => ChunkFraming::Flat(0),
            // Reading it tells whether it is a pointer.
            _ if size < MAX_POINTER && lacks(POINTER_HEAD as u64) => return Ok(Fragments::Whole),
            Form::Raw => ChunkFraming::of_raw(size, len).map_err(or_lfs_pointer)?,
            Form::Blosc if lacks(HEADER_LEN as u64) => {
                return Ok(Fragments::NeedHead(MIN_HEAD.min(size)));
            }
            Form::Blosc => {
                let header = ChunkFraming::blosc_header(head, size, len).map_err(or_lfs_pointer)?;
                if lacks(header.head_len()) {
                    return Ok(Fragments::NeedHead(header.head_len()));
                }
                ChunkFraming::of_blosc(header, head)?
            }
        };
        let plan = Arc::new(FragmentPlan { walk: self.walk(part), framing, item_size });
        Ok(match &plan.framing {
            ChunkFraming::Flat(offset) => Fragments::Ready(plan.flat(*offset, gap, max_len)?),
            ChunkFraming::Blocks(frame) if frame.header.block_len.is_multiple_of(item_size) => {
                Fragments::Ready(plan.blocks(frame, gap, max_len))
            }
            ChunkFraming::Blocks(_) => Fragments::Whole,
        })
    }

    /// Reads a fragment of `part`. `stored` takes the object's offsets, but needs to hold only the
    /// fragment's bytes.
    pub fn read_fragment(
        &self,
        fragment: &Fragment,
        stored: &dyn ReadAt,
        claim: &Claim,
    ) -> Result<()> {
        let FragmentPlan { walk, framing, item_size } = &*fragment.plan;
        debug_assert_eq!(walk.len(), claim.selection().len());
        with_scratch(|Scratch { stored: buffer, codecs: scratch, .. }| {
            claim.write(&self.swap, |sink| {
                let reader = Reader::new(stored, fragment.bytes.clone(), buffer);
                let mut transfer = Transfer { walk, item_size: *item_size, reader, sink, scratch };
                fragment.windows.iter().try_for_each(|window| transfer.run(framing, window.clone()))
            })
        })
    }
}

impl FragmentPlan {
    fn fragment(self: &Arc<Self>, bytes: Range<u64>, window: Range<usize>) -> Fragment {
        Fragment { bytes, windows: smallvec![window], plan: self.clone() }
    }

    fn flat(self: &Arc<Self>, offset: u64, gap: u64, max_len: u64) -> Result<Vec<Fragment>> {
        let items = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX) / self.item_size;
        let at = |item: usize| offset + (item * self.item_size) as u64;
        let mut fragments = Vec::new();
        for window in self.walk.stretches(ALL, items(gap), items(max_len)) {
            reserve(&mut fragments, 1)?;
            fragments.push(self.fragment(at(window.start)..at(window.end), window));
        }
        Ok(fragments)
    }

    fn blocks(self: &Arc<Self>, frame: &Frame, gap: u64, max_len: u64) -> Vec<Fragment> {
        let block_items = frame.header.block_len / self.item_size;
        let of_block = |window: Range<usize>| {
            self.fragment(frame.stored_range(window.start / block_items), window)
        };
        let mut fragments: Vec<_> = self.walk.cells(ALL, block_items).map(of_block).collect();
        fragments.sort_by_key(|fragment| fragment.bytes.start);
        fragments.dedup_by(|next, previous| {
            let is_near = next.bytes.start.saturating_sub(previous.bytes.end) <= gap;
            let joins = is_near && next.bytes.end - previous.bytes.start <= max_len;
            if joins {
                previous.bytes.end = next.bytes.end;
                previous.windows.append(&mut next.windows);
            }
            joins
        });
        fragments
    }
}
