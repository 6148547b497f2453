//! The calls that only Linux has. Each is advice that makes a fold faster, so other systems do without.

pub use calls::{prefer_huge_pages, start_writing_back};

#[cfg(target_os = "linux")]
mod calls {
    use std::fs::File;
    use std::num::NonZero;

    use memmap2::{Advice, MmapMut};

    /// For the pages from byte `from` on. A system may have none.
    pub fn prefer_huge_pages(pages: &MmapMut, from: usize) {
        if from < pages.len() {
            _ = pages.advise_range(Advice::HugePage, from, pages.len() - from);
        }
    }

    /// Has the disk work while the next rows are made, so that the sync finds little left to do.
    pub fn start_writing_back(file: &File, from: u64, to: u64) {
        _ = rustix::fs::fadvise(file, from, NonZero::new(to - from), rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    pub fn prefer_huge_pages(_: &memmap2::MmapMut, _: usize) {}

    pub fn start_writing_back(_: &std::fs::File, _: u64, _: u64) {}
}
