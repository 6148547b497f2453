"""Whether stores hold what their changelogs, or their other copies, say."""
