---
audit_report_dir: null
audit_fail_on: error
audit_query: null
audit_cluster: null
audit_cluster_name: null
audit_previous_report: null
audit_metrics_file: null
audit_merge_files: null
audit_merge_count: null
