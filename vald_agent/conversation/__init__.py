"""Find, check, swap and pin the pictures of a conversation, in any provider's own form."""
