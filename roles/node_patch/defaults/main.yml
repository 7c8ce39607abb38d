---
node_patch_updates: all
node_patch_exclude: []
node_patch_runc: false
