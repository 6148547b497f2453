"""Shows where offsets are saved, and moves them between files and stores."""
