website:
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: The papers
        contents: "0*.ipynb"
      - section: Tutorials
        contents: "tutorials/*.ipynb"
      - section: Manual
        contents: "manual/*.ipynb"
      - section: Results
        contents: "results/*.ipynb"
      - section: Source
        href: manual/03_notebooks.ipynb
        contents:
          - section: Core
            contents: "src/00_core/*.ipynb"
          - section: Sparse kernels
            contents: "src/01_ops/*.ipynb"
          - section: Data
            contents: "src/02_data/*.ipynb"
          - section: Labels
            contents: "src/03_labels/*.ipynb"
          - section: Text
            contents: "src/04_text/*.ipynb"
          - section: Label sources
            contents: "src/05_supervision/*.ipynb"
          - section: The document network
            contents: "src/06_network/*.ipynb"
          - section: Neural networks
            contents: "src/07_nn/*.ipynb"
          - section: Methods
            contents: "src/08_methods/*.ipynb"
          - section: The default model
            contents: "src/09_auto/*.ipynb"
          - section: Uncertainty
            contents: "src/10_uncertainty/*.ipynb"
          - section: The fitted model
            contents: "src/11_model/*.ipynb"
          - section: Explanations
            contents: "src/12_explanation/*.ipynb"
          - section: Active learning
            contents: "src/13_active_learning/*.ipynb"
          - section: The classifier
            contents: "src/14_classifier/*.ipynb"
          - section: Files
            contents: "src/15_io/*.ipynb"
          - section: File formats
            contents: "src/15_io/formats/*.ipynb"
          - section: Chunked input
            contents: "src/15_io/chunked/*.ipynb"
          - section: The report
            contents: "src/16_report/*.ipynb"
          - section: Plots and the widget
            contents: "src/17_widget/*.ipynb"
          - section: Experiments
            contents: "src/18_experiments/*.ipynb"
          - section: Data sets
            contents: "src/18_experiments/data/*.ipynb"
          - section: Baselines
            contents: "src/18_experiments/baselines/*.ipynb"
          - section: Commands
            contents: "src/19_commands/*.ipynb"
          - section: Entry points
            contents: "src/20_cli/*.ipynb"
          - section: Tests
            contents: "tests/*.ipynb"
