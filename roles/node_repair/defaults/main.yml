---
node_repair_evidence_dir: ~/gpufleet-evidence
node_repair_bug_report_timeout: 900
node_repair_level: pod
node_repair_max_alike: 5%
