//! A fuzzer's input as choices. Once it is spent, each takes its first option.

use arbitrary::Unstructured;

pub(crate) struct Choices<'a>(Unstructured<'a>);

impl<'a> Choices<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self(Unstructured::new(input))
    }

    pub(crate) fn are_left(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn below(&mut self, count: usize) -> usize {
        self.0.choose_index(count).unwrap_or(0)
    }

    pub(crate) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub(crate) fn pick<'b, T>(&mut self, options: &'b [T]) -> &'b T {
        &options[self.below(options.len())]
    }

    pub(crate) fn seed(&mut self) -> u64 {
        self.0.arbitrary::<u32>().unwrap_or(0).into()
    }

    /// A few bytes of the input itself, so that the fuzzer can find words that no list here has.
    pub(crate) fn bytes(&mut self) -> &'a [u8] {
        let count = self.below(24).min(self.0.len());
        self.0.bytes(count).unwrap_or_default()
    }
}
