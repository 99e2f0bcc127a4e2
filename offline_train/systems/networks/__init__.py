"""The papers' networks. Each maps (batch, bands, frames) to a logit per genre."""
